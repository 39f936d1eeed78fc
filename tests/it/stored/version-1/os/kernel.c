#include "vga.h"
int count = 3;
void kernel_main(void) {
    vga_print("hello");
    vga_print_int(6 / count);
}
