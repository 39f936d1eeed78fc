// VGA mode 13h (320x200, 256 colours) set through the registers, as there is no BIOS to call, and its palette.
#include "io.h"

enum { WIDTH = 320, HEIGHT = 200 };
enum { ATTRIBUTE = 0x3C0, MISC = 0x3C2, SEQUENCER = 0x3C4, PALETTE = 0x3C8, GRAPHICS = 0x3CE, CRTC = 0x3D4, STATUS = 0x3DA };
enum { CRTC_LOCK = 0x11, DISPLAY_ON = 0x20 };

static volatile uint8_t *const screen = (uint8_t *)0xA0000; // a palette index for each pixel

// Each of these devices takes a register's index at `port` and its value at the next port.
static void write_registers(int port, const char *values, int count) {
    for (int i = 0; i < count; i++) outw(port, (uint8_t)values[i] << 8 | i);
}

static void set_mode_13h(void) {
    outb(MISC, 0x63); // colour, 25 MHz, 400 lines
    write_registers(SEQUENCER, "\x03\x01\x0F\x00\x0E", 5); // four planes chained into one
    outw(CRTC, CRTC_LOCK); // a 0 there unlocks the timing registers
    write_registers(CRTC, "\x5F\x4F\x50\x82\x54\x80\xBF\x1F\0\x41\0\0\0\0\0\0\x9C\x0E\x8F\x28\x40\x96\xB9\xA3\xFF", 25);
    write_registers(GRAPHICS, "\0\0\0\0\0\x40\x05\x0F\xFF", 9); // 256 colours, at 0xA0000
    inb(STATUS); // the attribute port now takes an index and a value in turn
    for (int i = 0; i < 21; i++) {
        outb(ATTRIBUTE, i);
        outb(ATTRIBUTE, i < 16 ? i : "\x41\0\x0F\0\0"[i - 16]);
    }
    outb(ATTRIBUTE, DISPLAY_ON);
}

// Each part goes from 0 to 63.
static void set_color(int index, int red, int green, int blue) {
    outb(PALETTE, index);
    outb(PALETTE + 1, red);
    outb(PALETTE + 1, green);
    outb(PALETTE + 1, blue);
}

void kernel_main(void) {
    set_mode_13h();
    for (int i = 0; i < 64; i++) set_color(i, i, 0, 63 - i);
    for (int i = 0; i < WIDTH * HEIGHT; i++) screen[i] = i % WIDTH * 64 / WIDTH; // from blue to red
}
