#include "lines.h"
#include "string.h"

static void on_line(char *line) {
    vga_print("reversed: ");
    for (int i = strlen(line); i--;) vga_putc(line[i]);
    vga_putc('\n');
}

void kernel_main(void) {
    read_lines();
}
