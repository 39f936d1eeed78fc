#include <stdint.h>
#include "vga.h"

#define WINDOW 0x7F0000000000
static uint64_t tables[3][512] __attribute__((aligned(4096)));
static struct gate { uint16_t low, selector, type, middle; uint64_t high; } idt[15];

__attribute__((interrupt)) static void on_fault(__attribute__((unused)) void *frame, __attribute__((unused)) uint64_t error) {
    uint64_t address;
    __asm__ volatile("mov %%cr2, %0" : "=r"(address));
    vga_printf("\nfault at %lx", address);
    for (;;) __asm__ volatile("hlt");
}

void kernel_main(void) {
    uint64_t handler = (uint64_t)on_fault, *top;
    idt[14] = (struct gate){handler, 0x10, 0x8E00, handler >> 16, handler >> 32};
    struct __attribute__((packed)) { uint16_t limit; void *base; } pointer = {sizeof idt - 1, idt};
    __asm__ volatile("lidt %1; mov %%cr3, %0" : "=r"(top) : "m"(pointer) : "memory");
    top[WINDOW >> 39] = (uint64_t)tables[0] | 3;
    tables[0][0] = (uint64_t)tables[1] | 3;
    tables[1][0] = (uint64_t)tables[2] | 3;
    tables[2][0] = 0xB8000 | 3;
    __asm__ volatile("" : : : "memory");
    volatile uint16_t *cells = (uint16_t *)WINDOW;
    for (int i = 0; i < 11; i++) cells[i] = 0x0700 | "mapped high"[i];
    (void)cells[2048];
}
