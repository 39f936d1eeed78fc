/* Standard output: the text screen, with ANSI colours and cursor moves. */
#include "internal.h"

enum { COLUMNS = 80, ROWS = 25, MOST_NUMBERS = 8, PLAIN = 0x07, BRIGHT = 8 };

static void blank(int from, int to)
{
    for (; from < to && from < COLUMNS * ROWS; from++) ((volatile uint16_t *)0xB8000)[from] = maraging_attribute << 8 | ' ';
}

static int within(int number, int count)
{
    return number < 0 ? 0 : number >= count ? count - 1 : number;
}

/* ANSI's yellow is VGA's brown, unless it is bright. */
static void set_style(int code)
{
    static const uint8_t colors[8] = {0, 4, 2, 14, 1, 5, 3, 7};
    int ink = maraging_attribute & 15, paper = maraging_attribute >> 4, color = colors[code % 10 % 8];
    if (code == 0) ink = PLAIN, paper = 0;
    else if (code == 1) ink |= BRIGHT;
    else if (code == 7) ink = paper, paper = maraging_attribute & 15;
    else if (code >= 30 && code <= 37) ink = color;
    else if (code >= 90 && code <= 97) ink = color | BRIGHT;
    else if (code == 39) ink = PLAIN;
    else if ((code >= 40 && code <= 47) || (code >= 100 && code <= 107)) paper = color & 7;
    else if (code == 49) paper = 0;
    maraging_attribute = paper << 4 | ink;
}

static void obey(char command, const int *numbers, int count)
{
    int column = maraging_cursor % COLUMNS, row = maraging_cursor / COLUMNS, steps = numbers[0] ? numbers[0] : 1;
    if (command == 'm') {
        for (int i = 0; i < count; i++) set_style(numbers[i]);
    } else if (command == 'J' || command == 'K') {
        int first = command == 'J' ? 0 : row * COLUMNS, end = command == 'J' ? COLUMNS * ROWS : first + COLUMNS;
        blank(numbers[0] == 0 ? maraging_cursor : first, numbers[0] == 1 ? maraging_cursor + 1 : end);
        if (command == 'J' && numbers[0] >= 2) maraging_cursor = 0;
    } else if ((command >= 'A' && command <= 'D') || command == 'G' || command == 'H' || command == 'f') {
        if (command == 'A' || command == 'B') row += command == 'A' ? -steps : steps;
        else if (command == 'C' || command == 'D') column += command == 'D' ? -steps : steps;
        else if (command == 'G') column = steps - 1;
        else row = steps - 1, column = numbers[1] - 1;
        maraging_cursor = within(row, ROWS) * COLUMNS + within(column, COLUMNS);
    }
}

/* A sequence or a UTF-8 character may come in parts. */
static void take(uint8_t byte)
{
    static enum { TEXT, AFTER_ESCAPE, IN_SEQUENCE } state;
    static int numbers[MOST_NUMBERS], count, held;
    static char glyph[5];
    if (state == AFTER_ESCAPE) {
        state = byte == '[' ? IN_SEQUENCE : TEXT;
        for (count = MOST_NUMBERS; count > 0;) numbers[--count] = 0;
    } else if (state == IN_SEQUENCE) {
        if (byte >= '0' && byte <= '9') numbers[count] = (numbers[count] * 10 + byte - '0') % 10000;
        else if (byte == ';' && count < MOST_NUMBERS - 1) count++;
        else if (byte >= '@') obey(byte, numbers, count + 1), state = TEXT;
    } else if (byte == '\033') {
        state = AFTER_ESCAPE;
    } else {
        glyph[held++] = byte;
        uint8_t first = glyph[0];
        if (held < (first >> 5 == 6 ? 2 : first >> 4 == 14 ? 3 : 1) && (held == 1 || byte >> 6 == 2)) return;
        glyph[held] = 0;
        held = 0;
        maraging_print(glyph);
    }
}

PUBLIC void maraging_write(const char *text, int length)
{
    while (length-- > 0) take(*text++);
    maraging_print("");
}
