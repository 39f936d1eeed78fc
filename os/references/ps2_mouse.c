// The PS/2 mouse on IRQ 12: switching it on, and reading movement and buttons from its packets.
#include "io.h"
#include "irq.h"
#include "vga.h"

enum { DATA = 0x60, STATUS = 0x64, COMMAND = 0x64 };
enum { CAN_READ = 0x01, BUSY = 0x02, FROM_MOUSE = 0x20 }; // status bits
enum { READ_CONFIG = 0x20, WRITE_CONFIG = 0x60, ENABLE_MOUSE = 0xA8, TO_MOUSE = 0xD4 }; // controller commands
enum { CONFIG_IRQ12 = 0x02, START_REPORTING = 0xF4 };
enum { LEFT = 0x01, RIGHT = 0x02, ALWAYS_SET = 0x08, X_NEGATIVE = 0x10, Y_NEGATIVE = 0x20 }; // a packet's first byte

static int x, y;

static void put(int port, uint8_t byte) {
    while (inb(STATUS) & BUSY) {}
    outb(port, byte);
}

static uint8_t get(void) {
    while (!(inb(STATUS) & CAN_READ)) {}
    return inb(DATA);
}

// One interrupt for each byte, and three bytes to a packet: flags, x, y.
static void on_mouse(void) {
    static uint8_t packet[3], count;
    if (!(inb(STATUS) & FROM_MOUSE)) return;
    packet[count] = inb(DATA);
    if (!(packet[0] & ALWAYS_SET) || ++count < 3) return;
    count = 0;
    x += packet[1] - (packet[0] & X_NEGATIVE ? 256 : 0);
    y -= packet[2] - (packet[0] & Y_NEGATIVE ? 256 : 0); // the mouse counts upwards, the screen downwards
    vga_printf("at %d,%d%s%s\n", x, y, packet[0] & LEFT ? " left" : "", packet[0] & RIGHT ? " right" : "");
}

// The keyboard shares the data port, so an unread key would block the mouse.
static void on_keyboard(void) {
    if (!(inb(STATUS) & FROM_MOUSE)) inb(DATA);
}

void kernel_main(void) {
    put(COMMAND, ENABLE_MOUSE);
    put(COMMAND, READ_CONFIG);
    uint8_t config = get();
    put(COMMAND, WRITE_CONFIG);
    put(DATA, config | CONFIG_IRQ12);
    put(COMMAND, TO_MOUSE);
    put(DATA, START_REPORTING);
    get(); // the acknowledgement 0xFA, which would otherwise start a packet

    vga_print("Move the mouse\n");
    irq_install(1, on_keyboard);
    irq_install(12, on_mouse); // with a PIC set-up of your own, unmask IRQ 2 as well
    for (;;) __asm__ volatile("hlt");
}
