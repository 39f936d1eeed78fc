// Text in colour, written straight to VGA memory, with scrolling and the hardware cursor.
#include "io.h"

enum { COLUMNS = 80, ROWS = 25, CRTC_INDEX = 0x3D4, CRTC_DATA = 0x3D5, CURSOR_HIGH = 14, CURSOR_LOW = 15 };
// 0 black, 1 blue, 2 green, 3 cyan, 4 red, 5 magenta, 6 brown, 7 light grey; add 8 for the bright form.
enum { BLACK = 0, BLUE = 1, GREY = 7, YELLOW = 14 };

// A cell is a code page 437 character, then four bits of colour, then the background.
static volatile uint16_t *const screen = (uint16_t *)0xB8000;
static int cursor;

static void scroll(void) {
    for (int i = 0; i < COLUMNS * ROWS; i++)
        screen[i] = i < COLUMNS * (ROWS - 1) ? screen[i + COLUMNS] : GREY << 8 | ' ';
    cursor -= COLUMNS;
}

static void print(const char *text, int color, int background) {
    for (; *text; text++) {
        if (*text == '\n') cursor += COLUMNS - cursor % COLUMNS;
        else screen[cursor++] = background << 12 | color << 8 | (uint8_t)*text;
        if (cursor == COLUMNS * ROWS) scroll();
    }
    outb(CRTC_INDEX, CURSOR_HIGH);
    outb(CRTC_DATA, cursor >> 8);
    outb(CRTC_INDEX, CURSOR_LOW);
    outb(CRTC_DATA, cursor);
}

void kernel_main(void) {
    print("this scrolls away\n", GREY, BLACK);
    print("\xB0\xB1\xB2 Colours\n", YELLOW, BLUE);
    for (int row = 2; row < ROWS; row++) print("sample\n", 1 + row % 15, BLACK);
}
