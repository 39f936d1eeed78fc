#include <stdint.h>
#include "io.h"
#include "vga.h"

static struct gate { uint16_t low, selector, type, middle; uint64_t high; } idt[33];
static volatile unsigned ticks;

__attribute__((interrupt)) static void on_tick(__attribute__((unused)) void *frame) {
    ticks++;
    outb(0x20, 0x20);
}

void kernel_main(void) {
    uint64_t handler = (uint64_t)on_tick;
    idt[32] = (struct gate){handler, 0x10, 0x8E00, handler >> 16, handler >> 32};
    struct __attribute__((packed)) { uint16_t limit; void *base; } pointer = {sizeof idt - 1, idt};
    __asm__ volatile("lidt %0" : : "m"(pointer) : "memory");
    outb(0x20, 0x11), outb(0x21, 32), outb(0x21, 4), outb(0x21, 1), outb(0x21, 0xFE);
    int divisor = 1193182 / 50;
    outb(0x43, 0x34), outb(0x40, divisor), outb(0x40, divisor >> 8);
    for (;;) {
        vga_printf("\rhalf seconds: %u", ticks / 25);
        __asm__ volatile("sti; hlt");
    }
}
