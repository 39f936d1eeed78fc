// What the boot loader tells a kernel: the Multiboot information, with the size of memory and its map.
#include <stdint.h>
#include "vga.h"

enum { MULTIBOOT_MAGIC = 0x2BADB002, HAS_MAP = 1 << 6, USABLE = 1 };

struct multiboot_info {
    uint32_t flags, mem_lower, mem_upper; // in KiB: below 640 KiB, and from 1 MiB on
    uint32_t boot_device, cmdline, mods_count, mods_addr, symbols[4], mmap_length, mmap_addr;
};

struct __attribute__((packed)) region {
    uint32_t size; // of what follows it
    uint64_t start, length;
    uint32_t type;
};

void kernel_main(uint32_t magic, struct multiboot_info *info) {
    if (magic != MULTIBOOT_MAGIC || !(info->flags & HAS_MAP)) return vga_print("no memory map");
    vga_printf("%u KiB in all\n", info->mem_lower + info->mem_upper);
    for (uintptr_t at = info->mmap_addr; at < info->mmap_addr + info->mmap_length;) {
        struct region *region = (struct region *)at;
        if (region->type == USABLE) vga_printf("usable from %08x\n", (uint32_t)region->start);
        at += sizeof region->size + region->size;
    }
}
