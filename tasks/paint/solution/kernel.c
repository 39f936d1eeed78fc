#include "gfx.h"
#include "mouse.h"

static uint32_t ink = 0xFFFFFF;

static void on_report(int dx, int dy, int left) {
    static int x = 320, y = 240;
    for (int step = 0; left && step <= 256; step++) gfx_rect(x + dx * step / 256 - 2, y + dy * step / 256 - 2, 5, 5, ink);
    x += dx;
    y += dy;
}

static void on_keyboard(void) {
    char key = key_to_ascii(inb(0x60));
    ink = key == 'r' ? 0xFF0000 : key == 'g' ? 0x00FF00 : key == 'b' ? 0x0000FF : ink;
    if (key == 'c') gfx_rect(0, 0, 640, 480, 0);
}

void kernel_main(void) {
    gfx_mode(640, 480);
    start_mouse();
    irq_install(1, on_keyboard);
    for (;;) __asm__ volatile("hlt");
}
