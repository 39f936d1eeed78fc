#include "io.h"
#include "irq.h"
#include "vga.h"

enum { HZ = 100 };
static int ticks, running;

static void on_timer(void) {
    ticks += running;
    vga_printf("\relapsed: %d    ", ticks / HZ);
}

static void on_keyboard(void) {
    char key = key_to_ascii(inb(0x60));
    if (key == ' ') running = !running;
    if (key == 'r') ticks = 0;
}

void kernel_main(void) {
    timer_set_hz(HZ);
    irq_install(0, on_timer);
    irq_install(1, on_keyboard);
    for (;;) __asm__ volatile("hlt");
}
