#include "gates.h"
#include "lines.h"

// Tables for the whole address space, end to end: 4 MiB.
static uint32_t *const pages = (uint32_t *)0x400000, *const directory = (uint32_t *)0x3FF000;
enum { PRESENT_AND_WRITABLE = 3, SPARE_FRAME = 0x3FE000 };

__attribute__((interrupt)) static void on_page_fault(struct frame *frame, uint32_t error) {
    uint32_t address;
    (void)frame, (void)error;
    __asm__ volatile("mov %%cr2, %0" : "=r"(address));
    vga_printf("page fault at %08x\n", address);
    pages[address >> 12] = SPARE_FRAME | PRESENT_AND_WRITABLE;
}

static void on_line(char *line) {
    uint32_t address = 0;
    for (; *line; line++) address = address * 16 + (*line <= '9' ? *line - '0' : *line - 'a' + 10);
    (void)*(volatile char *)address;
    vga_printf("read %08x\n", address);
}

void kernel_main(void) {
    for (uint32_t i = 0; i < 1 << 20; i++) pages[i] = i < 2048 ? i << 12 | PRESENT_AND_WRITABLE : 0;
    for (int i = 0; i < 1024; i++) directory[i] = (uint32_t)&pages[i * 1024] | PRESENT_AND_WRITABLE;
    set_gate(14, on_page_fault, KERNEL_GATE);
    __asm__ volatile("mov %0, %%cr3; mov %1, %%cr0" : : "r"(directory), "r"(0x80000011) : "memory");
    for (;;)
        if (inb(0x64) & 1) on_keyboard();
}
