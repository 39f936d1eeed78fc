#include <stdint.h>

#define WINDOW 0xC0000000

static struct {
    uint32_t mapped_pages;
    uint32_t directory[1024], low[1024], high[1024];
} memory __attribute__((aligned(4096)));

static void enable_paging(void) {
    for (; memory.mapped_pages < 256; memory.mapped_pages++)
        memory.low[memory.mapped_pages] = memory.mapped_pages * 4096 | 3;
    memory.high[0] = 0xB8000 | 3;
    memory.directory[0] = (uint32_t)memory.low | 3;
    memory.directory[WINDOW >> 24] = (uint32_t)memory.high | 3;
    __asm__ volatile("mov %0, %%cr3" : : "r"(memory.directory) : "memory");
    __asm__ volatile("mov %%cr0, %%eax; or $0x80000000, %%eax; mov %%eax, %%cr0" : : : "eax", "memory");
}

void kernel_main(void) {
    enable_paging();
    volatile uint16_t *screen = (uint16_t *)WINDOW;
    for (const char *text = "paging works"; *text; text++) *screen++ = 0x0A00 | *text;
}
