// Four-level paging: maps 4 KiB pages into the tables that the stub has made (x86_64 only).
#include <stdint.h>
#include "string.h"
#include "vga.h"

enum { PAGE = 4096, PRESENT = 1, WRITABLE = 2, USER = 4 }; // ring 3 needs USER at every level
#define FRAME 0x000FFFFFFFFFF000
#define NO_EXECUTE (1ul << 63)
#define WINDOW 0xFFFF800000000000 // bits 47 to 63 of an address must be alike

// The stub has mapped the first 4 GiB at their own addresses, in pages of 2 MiB that cannot be split here.
static uint64_t new_frame(void) {
    static uint64_t next = 4 << 20;
    next += PAGE;
    return (uint64_t)memset((void *)(next - PAGE), 0, PAGE);
}

// An address is four indexes of 9 bits and an offset of 12.
static void map(uint64_t address, uint64_t frame, uint64_t rights) {
    uint64_t *table;
    __asm__ volatile("mov %%cr3, %0" : "=r"(table));
    for (int shift = 39; shift > 12; shift -= 9) {
        uint64_t *entry = &table[address >> shift & 511];
        if (!*entry) *entry = new_frame() | PRESENT | WRITABLE | USER;
        table = (uint64_t *)(*entry & FRAME);
    }
    table[address >> 12 & 511] = frame | PRESENT | rights;
    __asm__ volatile("invlpg (%0)" : : "r"(address) : "memory");
}

void kernel_main(void) {
    uint64_t frame = new_frame();
    map(WINDOW, frame, WRITABLE | NO_EXECUTE);
    strcpy((char *)WINDOW, "seen twice");
    vga_printf("%s at %lx and %lx\n", (char *)frame, WINDOW, frame);
}
