#include "io.h"
#include "irq.h"
#include "vga.h"

static int gcd(int a, int b) {
    if (a == b) return a;
    return a > b ? gcd(a - b, b) : gcd(a, b - a);
}

static int read_digit(void) {
    char key = 0;
    while (key < '0' || key > '9')
        if (inb(0x64) & 1) key = key_to_ascii(inb(0x60));
    return key - '0';
}

void kernel_main(void) {
    vga_print("Type two digits\n");
    for (;;) {
        int a = read_digit(), b = read_digit();
        vga_printf("gcd(%d, %d) = %d\n", a, b, gcd(a, b));
    }
}
