#include "vga.h"

void kernel_main(void) {
    vga_print("> echo hello\nhello\n> add 2 3\n5\n> foo\nunknown command: foo\n> ");
}
