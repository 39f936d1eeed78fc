// A GDT with a TSS, 16-byte gates, and exception handlers, one on a stack of its own (x86_64 only).
#include <stdint.h>
#include "vga.h"

enum { CODE = 0x08, DATA = 0x10, TSS = 0x18 }; // offsets in this GDT; in the boot GDT, code is 0x10 and data 0x18
enum { BREAKPOINT = 3, GENERAL_PROTECTION = 13 };
enum { INTERRUPT_GATE = 0x8E }; // present, ring 0; 0xEE lets ring 3 call it

// 64-bit code has the L bit, 53. For ring 3 the access bytes are FA and F2. The TSS takes two entries.
static uint64_t gdt[] = {0, 0x00AF9A000000FFFF, 0x00CF92000000FFFF, 0, 0};
static struct gate { uint16_t low, selector; uint8_t ist, type; uint16_t middle; uint64_t high; } idt[256];
static struct __attribute__((packed)) { uint32_t unused; uint64_t rsp[3], ist[8]; uint8_t rest[12]; } tss; // ist[0] is unused
static uint8_t fault_stack[8192] __attribute__((aligned(16)));
struct __attribute__((packed)) table { uint16_t limit; void *base; };
struct frame { uint64_t rip, cs, rflags, rsp, ss; }; // pushed by the CPU

// The attribute saves the registers and returns with iretq.
__attribute__((interrupt)) static void on_breakpoint(struct frame *frame) {
    vga_printf("breakpoint, cs %02lx\n", frame->cs);
}

// Vectors 8, 10 to 14 and 17 push an error code. A fault returns to the same instruction.
__attribute__((interrupt)) static void on_protection_fault(struct frame *frame, uint64_t error) {
    vga_printf("protection fault, selector %02lx, at %lx\n", error, frame->rip);
    frame->rip += 2; // skips the mov below
}

static void set_gate(int vector, void *handler, int ist) {
    uint64_t address = (uint64_t)handler;
    idt[vector] = (struct gate){address, CODE, ist, INTERRUPT_GATE, address >> 16, address >> 32};
}

void kernel_main(void) {
    uint64_t base = (uint64_t)&tss;
    gdt[TSS / 8] = (sizeof tss - 1) | (base & 0xFFFFFF) << 16 | 0x89ul << 40 | (base >> 24 & 0xFF) << 56;
    gdt[TSS / 8 + 1] = base >> 32;
    tss.ist[1] = (uint64_t)fault_stack + sizeof fault_stack; // rsp[0] would be the stack for traps from ring 3
    struct table gdtr = {sizeof gdt - 1, gdt}, idtr = {sizeof idt - 1, idt};
    // A far return loads CS. SS must be loaded again too, since iretq checks it.
    __asm__ volatile("lgdt %0; pushq %1; pushq $1f; lretq; 1: mov %2, %%ds; mov %2, %%es; mov %2, %%ss; ltr %w3"
                     : : "m"(gdtr), "i"(CODE), "r"(DATA), "r"(TSS) : "memory");
    set_gate(BREAKPOINT, on_breakpoint, 0);
    set_gate(GENERAL_PROTECTION, on_protection_fault, 1);
    __asm__ volatile("lidt %0" : : "m"(idtr) : "memory");
    __asm__ volatile("int3");
    __asm__ volatile("mov %0, %%fs" : : "a"(0x40)); // beyond the GDT's end
    vga_print("still running");
}
