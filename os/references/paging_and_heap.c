// Paging with 4 KiB pages, and a heap with a free list that maps pages as it grows (i386 only).
#include <stdint.h>
#include "string.h"
#include "vga.h"

enum { PAGE = 4096, PRESENT = 1, WRITABLE = 2, IDENTITY_END = 8 << 20 };
#define CR0_PAGING 0x80000000
#define HEAP_START 0xD0000000

static uint32_t directory[1024] __attribute__((aligned(PAGE)));
static uint32_t next_frame = 4 << 20; // free memory: above the kernel, and identity-mapped

static uint32_t new_frame(void) {
    next_frame += PAGE;
    return (uint32_t)memset((void *)(next_frame - PAGE), 0, PAGE);
}

// An address is 10 bits of directory index, 10 of table index and 12 of offset.
// A page that is not mapped raises exception 14, with an error code, and the address in CR2.
static void map(uint32_t address, uint32_t frame) {
    uint32_t *entry = &directory[address >> 22];
    if (!*entry) *entry = new_frame() | PRESENT | WRITABLE;
    uint32_t *table = (uint32_t *)(*entry & -PAGE);
    table[address >> 12 & 1023] = frame | PRESENT | WRITABLE;
    __asm__ volatile("invlpg (%0)" : : "r"(address) : "memory");
}

static struct block { uint32_t size; struct block *next; } *free_list; // the header of each allocation
static uint32_t heap_end = HEAP_START, mapped_end = HEAP_START;

static void *allocate(uint32_t size) {
    struct block **link = &free_list, *block;
    while (*link && (*link)->size < size) link = &(*link)->next;
    if ((block = *link)) {
        *link = block->next;
    } else {
        block = (struct block *)heap_end;
        heap_end += sizeof *block + ((size + 7) & -8);
        for (; mapped_end < heap_end; mapped_end += PAGE) map(mapped_end, new_frame());
        block->size = size;
    }
    return block + 1;
}

static void release(void *memory) {
    struct block *block = (struct block *)memory - 1;
    block->next = free_list;
    free_list = block;
}

void kernel_main(void) {
    // The code, its stack and the screen must stay where they are when paging starts.
    for (uint32_t address = 0; address < IDENTITY_END; address += PAGE) map(address, address);
    uint32_t cr0;
    __asm__ volatile("mov %%cr0, %0" : "=r"(cr0));
    __asm__ volatile("mov %0, %%cr3; mov %1, %%cr0" : : "r"(directory), "r"(cr0 | CR0_PAGING) : "memory");

    char *first = allocate(10000), *second = strcpy(allocate(16), "on the heap");
    release(first);
    vga_printf("%s at %x\nreused %x\n", second, (uint32_t)second, (uint32_t)allocate(100));
}
