// A PS/2 mouse driver.
#include "io.h"
#include "irq.h"

static void on_report(int dx, int dy, int left);

static void tell_controller(int command, int byte) {
    while (inb(0x64) & 2) {}
    outb(0x64, command);
    while (inb(0x64) & 2) {}
    outb(0x60, byte);
}

static void on_mouse(void) {
    static int bytes[3], count;
    bytes[count++] = inb(0x60);
    if (!(bytes[0] & 8)) count = 0;
    if (count < 3) return;
    count = 0;
    on_report(bytes[1] - (bytes[0] << 4 & 256), (bytes[0] << 3 & 256) - bytes[2], bytes[0] & 1);
}

// Call it before any other irq_install.
static void start_mouse(void) {
    tell_controller(0x60, 0x47); // both devices and their IRQs on
    tell_controller(0xD4, 0xF4); // report movement
    while (!(inb(0x64) & 1)) {}
    inb(0x60);
    irq_install(12, on_mouse);
}
