#include "lines.h"
#include "string.h"

// Ends the first word, and returns the rest.
static char *split(char *text) {
    while (*text && *text != ' ') text++;
    if (*text) *text++ = 0;
    return text;
}

static int number(const char *text) {
    if (*text == '-') return -number(text + 1);
    int value = 0;
    while (*text >= '0' && *text <= '9') value = value * 10 + *text++ - '0';
    return value;
}

static void on_line(char *line) {
    char *rest = split(line);
    if (!strcmp(line, "echo")) vga_printf("%s\n", rest);
    else if (!strcmp(line, "add")) vga_printf("%d\n", number(split(rest)) + number(rest));
    else if (!strcmp(line, "clear")) vga_clear();
    else if (*line) vga_printf("unknown command: %s\n", line);
    vga_print("> ");
}

void kernel_main(void) {
    on_line("");
    read_lines();
}
