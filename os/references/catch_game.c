// A small game: the timer drops a ball, and the arrow keys move a paddle to catch it.
#include "io.h"
#include "irq.h"
#include "vga.h"

enum { COLUMNS = 40, PADDLE_ROW = 20, PADDLE_WIDTH = 5, HZ = 100, TICKS_PER_MOVE = 15 };
enum { KEYBOARD_DATA = 0x60, KEY_LEFT = 0x4B, KEY_RIGHT = 0x4D };

// Handlers run with interrupts off, so they can share the state without a lock.
static enum { WAITING, PLAYING, OVER } state;
static int paddle = 15, ball_x = 22, ball_y = 1, caught;

static void draw(void) {
    vga_clear();
    vga_printf("Caught: %d  %s", caught, state == WAITING ? "Press an arrow key" : state == OVER ? "Missed!" : "");
    vga_goto(ball_x, ball_y);
    vga_putc('o');
    vga_goto(paddle, PADDLE_ROW);
    for (int i = 0; i < PADDLE_WIDTH; i++) vga_putc('=');
}

static int random_below(int limit) {
    static unsigned seed = 1;
    seed = seed * 1103515245 + 12345;
    return (seed >> 16) % limit;
}

static void on_timer(void) {
    static unsigned ticks;
    if (state != PLAYING || ++ticks % TICKS_PER_MOVE) return;
    if (++ball_y == PADDLE_ROW) {
        if (ball_x < paddle || ball_x >= paddle + PADDLE_WIDTH) state = OVER;
        else caught++, ball_x = random_below(COLUMNS), ball_y = 1;
    }
    draw();
}

static void on_keyboard(void) {
    int key = inb(KEYBOARD_DATA), step = key == KEY_LEFT ? -PADDLE_WIDTH : key == KEY_RIGHT ? PADDLE_WIDTH : 0;
    if (!step || state == OVER) return;
    state = PLAYING;
    if (paddle + step >= 0 && paddle + step < COLUMNS) paddle += step;
    draw();
}

void kernel_main(void) {
    draw();
    timer_set_hz(HZ);
    irq_install(0, on_timer);
    irq_install(1, on_keyboard);
    for (;;) __asm__ volatile("hlt");
}
