/* Puts TEXT on the screen and the serial port, reads nothing and halts. */
static const unsigned char text[] = {TEXT 0};

void kernel_main(void) {
    volatile unsigned short *screen = (volatile unsigned short *)0xB8000;
    int at = 0;
    for (const unsigned char *next = text; *next; next++) {
        for (unsigned char status = 0; !(status & 0x20);) __asm__ volatile("inb %1, %0" : "=a"(status) : "d"((short)0x3FD));
        __asm__ volatile("outb %0, %1" : : "a"(*next), "d"((short)0x3F8));
        if (*next == '\n') at += 80 - at % 80;
        else if (at < 80 * 25) screen[at++] = 0x0700 | *next;
    }
}
