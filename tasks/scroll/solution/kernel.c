#include "vga.h"

void kernel_main(void) {
    for (int line = 1; line <= 40; line++) vga_printf("line %d\n", line);
}
