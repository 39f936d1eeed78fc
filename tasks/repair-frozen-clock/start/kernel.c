#include "gates.h"
#include "io.h"
#include "vga.h"

#define HZ 50

static volatile unsigned ticks;

__attribute__((interrupt)) static void on_tick(__attribute__((unused)) struct frame *frame) {
    ticks++;
}

static void start_timer(void) {
    unsigned divisor = 1193182 / HZ;
    outb(0x43, 0x34);
    outb(0x40, divisor >> 8);
    outb(0x40, divisor & 0xFF);
}

void kernel_main(void) {
    const uint8_t pic_setup[] = {32, 4, 1, 0xFE};
    outb(0x20, 0x11);
    for (int i = 0; i < 4; i++) outb(0x21, pic_setup[i]);
    set_gate(32, on_tick, KERNEL_GATE);
    start_timer();
    while (!(inb(0x64) & 1)) { // until a key is pressed
        unsigned seconds = ticks / HZ;
        vga_printf("\rtime %u:%02u", seconds / 60, seconds % 60);
        __asm__ volatile("sti; hlt");
    }
    inb(0x60);
}
