#include "mouse.h"
#include "vga.h"

static void on_report(int dx, int dy, int left) {
    static int x = 100, y = 100, clicks, held;
    x = x + dx < 0 ? 0 : x + dx;
    y = y + dy < 0 ? 0 : y + dy;
    clicks += left && !held;
    held = left;
    vga_printf("\rx=%d y=%d clicks=%d      ", x, y, clicks);
}

void kernel_main(void) {
    on_report(0, 0, 0);
    start_mouse();
    for (;;) __asm__ volatile("hlt");
}
