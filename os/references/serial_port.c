// The serial port COM1: set-up, sending and receiving by polling.
#include "io.h"

enum { COM1 = 0x3F8, DATA = COM1, INTERRUPTS = COM1 + 1, LINE_CONTROL = COM1 + 3, LINE_STATUS = COM1 + 5 };
enum { DIVISOR_LATCH = 0x80, EIGHT_BITS_NO_PARITY = 0x03, RECEIVED = 0x01, READY_TO_SEND = 0x20 };

static void start_port(int baud) {
    outb(INTERRUPTS, 0);
    outb(LINE_CONTROL, DIVISOR_LATCH); // the first two ports now hold the clock's divisor
    outb(COM1, 115200 / baud);
    outb(COM1 + 1, 115200 / baud >> 8);
    outb(LINE_CONTROL, EIGHT_BITS_NO_PARITY);
}

static void send(const char *text) {
    for (; *text; text++) {
        while (!(inb(LINE_STATUS) & READY_TO_SEND)) {}
        outb(DATA, *text);
    }
}

static char receive(void) {
    while (!(inb(LINE_STATUS) & RECEIVED)) {}
    return inb(DATA);
}

void kernel_main(void) {
    start_port(38400);
    send("listening\r\n");
    for (;;) send((char[]){'[', receive(), ']', 0});
}
