#include "gfx.h"
#include "io.h"
#include "irq.h"

enum { UP = 0x48, LEFT = 0x4B, RIGHT = 0x4D, DOWN = 0x50 };
static int x = 300, y = 220;

static void on_keyboard(void) {
    int key = inb(0x60);
    gfx_rect(x, y, 40, 40, 0);
    x += 20 * ((key == RIGHT) - (key == LEFT));
    y += 20 * ((key == DOWN) - (key == UP));
    gfx_rect(x, y, 40, 40, 0xFF0000);
}

void kernel_main(void) {
    gfx_mode(640, 480);
    gfx_rect(x, y, 40, 40, 0xFF0000);
    irq_install(1, on_keyboard);
    for (;;) __asm__ volatile("hlt");
}
