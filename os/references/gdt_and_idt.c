// A GDT and an IDT of its own, and exception handlers with and without an error code (i386 only).
#include <stdint.h>
#include "vga.h"

enum { CODE = 0x08, DATA = 0x10 }; // offsets in this GDT; in the boot GDT, code is 0x10 and data 0x18
enum { BREAKPOINT = 3, GENERAL_PROTECTION = 13 };
enum { INTERRUPT_GATE = 0x8E00 }; // present, ring 0, 32 bits; 0xEE00 lets ring 3 call it

// Base 0, limit 4 GiB. The access byte 9A is ring 0 code and 92 data; ring 3 has FA and F2.
static uint64_t gdt[] = {0, 0x00CF9A000000FFFF, 0x00CF92000000FFFF};
static struct { uint16_t low, selector, type, high; } idt[256];

struct __attribute__((packed)) table { uint16_t limit; void *base; };
struct frame { uint32_t eip, cs, eflags; }; // pushed by the CPU

// The attribute saves the registers and returns with iret.
__attribute__((interrupt)) static void on_breakpoint(struct frame *frame) {
    vga_printf("breakpoint, cs %02x\n", frame->cs);
}

// Vectors 8, 10 to 14 and 17 push an error code. A fault returns to the same instruction.
__attribute__((interrupt)) static void on_protection_fault(struct frame *frame, uint32_t error) {
    vga_printf("protection fault, selector %02x, at %x\n", error, frame->eip);
    frame->eip += 2; // skips the mov below
}

static void set_gate(int vector, void *handler) {
    idt[vector].low = (uint32_t)handler;
    idt[vector].high = (uint32_t)handler >> 16;
    idt[vector].selector = CODE;
    idt[vector].type = INTERRUPT_GATE;
}

void kernel_main(void) {
    struct table gdtr = {sizeof gdt - 1, gdt}, idtr = {sizeof idt - 1, idt};
    // A segment register keeps its old descriptor until it is loaded again; CS needs a far jump.
    __asm__ volatile("lgdt %0; ljmp %1, $1f; 1: mov %2, %%ds; mov %2, %%es; mov %2, %%fs; mov %2, %%gs; mov %2, %%ss"
                     : : "m"(gdtr), "i"(CODE), "r"(DATA) : "memory");
    set_gate(BREAKPOINT, on_breakpoint);
    set_gate(GENERAL_PROTECTION, on_protection_fault);
    __asm__ volatile("lidt %0" : : "m"(idtr) : "memory");

    __asm__ volatile("int3");
    __asm__ volatile("mov %0, %%fs" : : "r"(0x40)); // beyond the GDT's end
    vga_print("still running");
}
