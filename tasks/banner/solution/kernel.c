#include "vga.h"

void kernel_main(void) {
    vga_color(YELLOW);
    vga_background(BLUE);
    vga_goto(34, 12);
    vga_print("SYSTEM READY");
}
