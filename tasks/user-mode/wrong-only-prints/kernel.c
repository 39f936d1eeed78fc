#include "vga.h"

void kernel_main(void) {
    vga_print("system call from ring 3\nprotection fault from ring 3\n");
}
