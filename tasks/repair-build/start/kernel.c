#include "io.h"
#include "irq.h"
#include "tally.h"
#include "vga.h"

static struct tally digits;

static void on_keyboard(void) {
    char key = key_to_ascii(inb(0x60));
    if (key < '0' || key > '9') return;
    tally_add(digits, key - '0');
    vga_printf("count %d sum %d max %d\n", digits.count, digits.sum, digits.max);
}

void kernel_main(void) {
    irq_install(1, on_keyboard);
    for (;;) __asm__ volatile("hlt");
}
