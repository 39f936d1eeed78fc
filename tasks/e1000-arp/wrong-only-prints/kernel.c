#include "vga.h"

void kernel_main(void) {
    vga_print("10.0.2.2 is at 52:55:0a:00:02:02");
}
