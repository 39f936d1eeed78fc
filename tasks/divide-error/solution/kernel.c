#include "gates.h"
#include "io.h"
#include "irq.h"
#include "vga.h"

static void on_divide_error(void) {
    vga_print("divide error");
    for (;;) __asm__ volatile("hlt");
}

void kernel_main(void) {
    set_gate(0, on_divide_error, KERNEL_GATE);
    for (;;) {
        int digit = inb(0x64) & 1 ? key_to_ascii(inb(0x60)) - '0' : -1;
        if (digit >= 0 && digit <= 9) vga_printf("840 / %d = %d\n", digit, 840 / digit);
    }
}
