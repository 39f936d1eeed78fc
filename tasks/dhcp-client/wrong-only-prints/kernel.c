#include "vga.h"

void kernel_main(void) {
    vga_print("address 10.0.2.15 lease 86400");
}
