#include "io.h"
#include "irq.h"
#include "vga.h"

enum { UP = -80, DOWN = 80, LEFT = -1, RIGHT = 1 }; // a place is row * 80 + column
static int snake[2000] = {970, 969, 968}, length = 3, food = 974, heading = RIGHT, wanted, over;

static void put(int place, char character) {
    ((volatile uint16_t *)0xB8000)[place] = 0x0700 | character;
}

static void draw(void) {
    vga_printf("\rscore: %d %s", length - 3, over ? "GAME OVER" : "");
    put(food, '*');
    for (int i = 0; i < length; i++) put(snake[i], i ? 'o' : '@');
}

static void on_timer(void) {
    static int ticks;
    if (!wanted || over || ++ticks % 20) return;
    heading = wanted;
    int head = snake[0] + heading;
    over = head < 80 || head >= 2000 || (head % 80 != snake[0] % 80 && head / 80 != snake[0] / 80);
    for (int i = 0; i < length - 1; i++) over |= snake[i] == head;
    if (!over) {
        if (head != food) put(snake[length - 1], ' ');
        else length++, food = length == 4 ? 978 : length == 5 ? 1670 : 80 + ticks * 7 % 1920;
        for (int i = length - 1; i; i--) snake[i] = snake[i - 1];
        snake[0] = head;
    }
    draw();
}

static void on_keyboard(void) {
    int key = inb(0x60), way = key == 0x48 ? UP : key == 0x50 ? DOWN : key == 0x4B ? LEFT : key == 0x4D ? RIGHT : 0;
    if (way && way != -heading) wanted = way;
}

void kernel_main(void) {
    draw();
    timer_set_hz(100);
    irq_install(1, on_keyboard);
    irq_install(0, on_timer);
    for (;;) __asm__ volatile("hlt");
}
