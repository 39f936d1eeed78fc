// An IDT for exceptions and system calls.
#include <stdint.h>

enum { KERNEL_GATE = 0x8E00, USER_GATE = 0xEE00 };
struct frame { uint32_t eip, cs, eflags; };
struct __attribute__((packed)) table { uint16_t limit; void *base; };

static void set_gate(int vector, void *handler, int type) {
    static struct gate { uint16_t low, selector, type, high; } idt[256];
    idt[vector] = (struct gate){(uint32_t)handler, 0x10, type, (uint32_t)handler >> 16};
    __asm__ volatile("lidt %0" : : "m"((struct table){sizeof idt - 1, idt}) : "memory");
}
