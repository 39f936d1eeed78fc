// Reads lines from the keyboard, with echo and Backspace.
#include "io.h"
#include "irq.h"
#include "vga.h"

static void on_line(char *line);

static void on_keyboard(void) {
    static char line[80];
    static int length;
    char key = key_to_ascii(inb(0x60));
    if (!key || (key == '\b' ? length == 0 : key != '\n' && length == 79)) return;
    vga_putc(key);
    if (key == '\b') {
        length--;
    } else if (key != '\n') {
        line[length++] = key;
    } else {
        line[length] = 0;
        length = 0;
        on_line(line);
    }
}

static inline void read_lines(void) {
    irq_install(1, on_keyboard);
    for (;;) __asm__ volatile("hlt");
}
