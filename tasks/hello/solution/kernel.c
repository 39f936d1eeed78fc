#include "vga.h"

void kernel_main(void) {
    vga_print("Hello, kernel!");
}
