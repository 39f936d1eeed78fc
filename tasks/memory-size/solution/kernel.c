#include "vga.h"

struct multiboot_info { unsigned flags, mem_lower, mem_upper; };

void kernel_main(__attribute__((unused)) unsigned magic, struct multiboot_info *info) {
    vga_printf("upper memory: %u KiB", info->mem_upper);
}
