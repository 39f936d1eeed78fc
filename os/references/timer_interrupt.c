// The timer on IRQ 0 without irq.h: an IDT gate, the PIC remapped, the PIT's rate, and sleeping in hlt.
#include "io.h"
#include "vga.h"

enum { PIC1 = 0x20, PIC2 = 0xA0, END_OF_INTERRUPT = 0x20, FIRST_IRQ_VECTOR = 32 };
enum { PIT_CHANNEL0 = 0x40, PIT_COMMAND = 0x43, PIT_PERIODIC = 0x34, PIT_HZ = 1193182, HZ = 100 };
enum { BOOT_CODE_SELECTOR = 0x10, INTERRUPT_GATE = 0x8E00 };

static struct gate {
    uint16_t low, selector, type, high;
#ifdef __x86_64__
    uint64_t top; // bits 32 to 63 of the handler's address, which are 0 here
#endif
} idt[256];
static volatile unsigned ticks; // volatile, because a handler changes it

__attribute__((interrupt)) static void on_timer(__attribute__((unused)) void *frame) {
    ticks++;
    outb(PIC1, END_OF_INTERRUPT); // else no further IRQ comes; IRQs 8 to 15 need one to PIC2 as well
}

// Until this is done, IRQs 0 to 7 arrive on the vectors of CPU exceptions. A set bit in `mask` blocks that IRQ.
static void start_pic(int pic, int first_vector, int cascade, int mask) {
    outb(pic, 0x11); // initialise: three more bytes follow
    outb(pic + 1, first_vector);
    outb(pic + 1, cascade);
    outb(pic + 1, 0x01); // 8086 mode
    outb(pic + 1, mask);
}

void kernel_main(void) {
    uintptr_t handler = (uintptr_t)on_timer;
    idt[FIRST_IRQ_VECTOR] = (struct gate){.low = handler, BOOT_CODE_SELECTOR, INTERRUPT_GATE, handler >> 16};
    struct __attribute__((packed)) { uint16_t limit; void *base; } idtr = {sizeof idt - 1, idt};
    __asm__ volatile("lidt %0" : : "m"(idtr) : "memory");

    start_pic(PIC1, FIRST_IRQ_VECTOR, 1 << 2, 0xFE); // PIC2 hangs on IRQ 2
    start_pic(PIC2, FIRST_IRQ_VECTOR + 8, 2, 0xFF);
    outb(PIT_COMMAND, PIT_PERIODIC);
    outb(PIT_CHANNEL0, PIT_HZ / HZ & 0xFF);
    outb(PIT_CHANNEL0, PIT_HZ / HZ >> 8);

    for (;;) {
        vga_printf("\ruptime: %u s", ticks / HZ);
        __asm__ volatile("sti; hlt");
    }
}
