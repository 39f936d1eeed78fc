// The keyboard on IRQ 1: scancodes to characters, Shift, the arrow keys, and a queue to the main loop.
#include "io.h"
#include "irq.h"
#include "vga.h"

enum { KEYBOARD_DATA = 0x60, RELEASED = 0x80, LEFT_SHIFT = 0x2A, RIGHT_SHIFT = 0x36 };
enum { UP = 0x48, LEFT = 0x4B, RIGHT = 0x4D, DOWN = 0x50 }; // each follows a byte 0xE0

// By scancode. key_to_ascii() in irq.h does the same.
static const char plain[128] = "\0\0" "1234567890-=\b\tqwertyuiop[]\n\0asdfghjkl;'`\0\\zxcvbnm,./\0*\0 ";
static const char shifted[128] = "\0\0!@#$%^&*()_+\b\tQWERTYUIOP{}\n\0ASDFGHJKL:\"~\0|ZXCVBNM<>?\0*\0 ";

static volatile uint8_t queue[256], head, tail; // the indexes wrap by themselves

static void on_keyboard(void) {
    queue[head++] = inb(KEYBOARD_DATA); // the next byte comes only after this read
}

static uint8_t next_scancode(void) {
    // sti takes effect one instruction late, so no key can slip in between the test and hlt.
    __asm__ volatile("cli");
    while (head == tail) __asm__ volatile("sti; hlt; cli");
    __asm__ volatile("sti");
    return queue[tail++];
}

void kernel_main(void) {
    irq_install(1, on_keyboard);
    vga_print("Type: ");
    for (int shift = 0;;) {
        uint8_t code = next_scancode(), key = code & ~RELEASED;
        if (key == LEFT_SHIFT || key == RIGHT_SHIFT) shift = !(code & RELEASED);
        else if (code & RELEASED) continue; // this skips 0xE0 too
        else if (plain[key]) vga_putc(shift ? shifted[key] : plain[key]);
        else vga_print(key == UP ? "↑" : key == DOWN ? "↓" : key == LEFT ? "←" : key == RIGHT ? "→" : "");
    }
}
