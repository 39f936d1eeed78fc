// 640x480 in 32-bit colour through the Bochs VBE ports, with a disc and text from a bitmap font. gfx.h does this too.
#include "io.h"

enum { WIDTH = 640, HEIGHT = 480, VBE_INDEX = 0x1CE, VBE_DATA = 0x1CF };
enum { X_SIZE = 1, Y_SIZE = 2, DEPTH = 3, ENABLE = 4, ON_AND_LINEAR = 0x41 };

static volatile uint32_t *const screen = (uint32_t *)0xE0000000; // the card's PCI BAR 0; a pixel is 0xRRGGBB

// A byte for each row, with the leftmost pixel in its top bit.
static const uint8_t font[128][8] = {
    ['O'] = {0x3C, 0x42, 0x42, 0x42, 0x42, 0x42, 0x3C},
    ['S'] = {0x3E, 0x40, 0x40, 0x3C, 0x02, 0x02, 0x7C},
};

static void set_register(int index, int value) {
    outw(VBE_INDEX, index); // 16 bits at a time: outb sets no mode
    outw(VBE_DATA, value);
}

static void draw_text(int left, int top, const char *text, int scale, uint32_t color) {
    for (; *text; text++, left += 8 * scale)
        for (int y = 0; y < 8 * scale; y++)
            for (int x = 0; x < 8 * scale; x++)
                if (font[*text & 127][y / scale] & 0x80 >> x / scale) screen[(top + y) * WIDTH + left + x] = color;
}

void kernel_main(void) {
    set_register(ENABLE, 0);
    set_register(X_SIZE, WIDTH);
    set_register(Y_SIZE, HEIGHT);
    set_register(DEPTH, 32);
    set_register(ENABLE, ON_AND_LINEAR);

    for (int y = 0; y < HEIGHT; y++)
        for (int x = 0; x < WIDTH; x++) {
            int dx = x - WIDTH / 2, dy = y - HEIGHT / 2;
            screen[y * WIDTH + x] = dx * dx + dy * dy <= 120 * 120 ? 0xE07000 : 0x102040;
        }
    draw_text(256, 212, "OS", 8, 0xFFFFFF);
}
