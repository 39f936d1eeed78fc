#include "io.h"
#include "vga.h"

static uint32_t idt[256][2];
static volatile int presses;

__attribute__((interrupt)) static void on_key(__attribute__((unused)) void *frame) {
    if (inb(0x60) < 0x80) presses++;
    outb(0x20, 0x20);
}

static void install(int vector, uint32_t handler) {
    idt[vector][0] = 0x08 << 16 | (handler & 0xFFFF);
    idt[vector][1] = (handler & 0xFFFF0000) | 0x8E00;
    struct { uint16_t limit; uint32_t base; } pointer = {sizeof idt - 1, (uint32_t)idt};
    __asm__ volatile("lidt %0" : : "m"(pointer) : "memory");
}

void kernel_main(void) {
    install(33, (uint32_t)on_key);
    outb(0x20, 0x11), outb(0x21, 32), outb(0x21, 4), outb(0x21, 1);
    outb(0x21, 0xFC);
    for (;;) {
        vga_printf("\rpresses: %d", presses);
        __asm__ volatile("sti; hlt");
    }
}
