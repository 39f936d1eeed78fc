#include "io.h"
#include "irq.h"
#include "vga.h"

static uint8_t packet[3];
static int received, x, y;

static void show(void) {
    vga_printf("\rmouse %d,%d        ", x, y);
}

static void on_byte(void) {
    packet[received++] = inb(0x60);
    if (received == 3) {
        received = 0;
        x += packet[1];
        y += packet[2];
        show();
    }
}

void kernel_main(void) {
    show();
    outb(0x64, 0x60); // write the controller's configuration
    outb(0x60, 0x47);
    outb(0x60, 0xF4); // start reporting
    while (!(inb(0x64) & 1)) {}
    inb(0x60);
    irq_install(12, on_byte);
    for (;;) __asm__ volatile("hlt");
}
