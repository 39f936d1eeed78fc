#include "gates.h"
#include "vga.h"

enum { KERNEL_DATA = 0x18, USER_CODE = 0x23, USER_DATA = 0x2B, TSS = 0x08 };
static uint64_t gdt[] = {0, 0, 0x00CF9A000000FFFF, 0x00CF92000000FFFF, 0x00CFFA000000FFFF, 0x00CFF2000000FFFF};
static uint32_t tss[26], kernel_stack[1024], user_stack[1024];

__attribute__((interrupt)) static void on_system_call(struct frame *frame) {
    vga_printf("system call from ring %d\n", frame->cs & 3);
}

__attribute__((interrupt)) static void on_fault(struct frame *frame, __attribute__((unused)) uint32_t error) {
    vga_printf("protection fault from ring %d\n", frame->cs & 3);
    for (;;) __asm__ volatile("hlt");
}

static void user(void) {
    __asm__ volatile("int $0x80; cli");
}

void kernel_main(void) {
    uint64_t base = (uint32_t)tss; // below 16 MiB
    gdt[TSS / 8] = 0x89ull << 40 | base << 16 | (sizeof tss - 1);
    tss[1] = (uint32_t)&kernel_stack[1024];
    tss[2] = KERNEL_DATA;
    __asm__ volatile("lgdt %0; ltr %w1" : : "m"((struct table){sizeof gdt - 1, gdt}), "r"(TSS) : "memory");
    set_gate(0x80, on_system_call, USER_GATE);
    set_gate(13, on_fault, KERNEL_GATE);
    __asm__ volatile("mov %0, %%ds; mov %0, %%es; push %0; push %1; pushf; push %2; push %3; iret"
                     : : "r"(USER_DATA), "r"(&user_stack[1024]), "i"(USER_CODE), "r"(user));
}
