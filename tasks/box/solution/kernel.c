#include "vga.h"

void kernel_main(void) {
    vga_print("╔══════════╗\n║   MENU   ║\n╚══════════╝");
}
