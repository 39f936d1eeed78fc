#include <stdint.h>
#include "vga.h"

// sysretq takes SS and CS from 8 and 16 bytes after the selector in the top of STAR.
static uint64_t gdt[] = {0, 0, 0x00AF9A000000FFFF, 0x00CF92000000FFFF, 0x00CFF2000000FFFF, 0x00AFFA000000FFFF};
#define EFER 0xC0000080
#define STAR 0xC0000081
#define LSTAR 0xC0000082

void report(long sum) {
    vga_printf("user says %ld", sum);
    for (;;) __asm__ volatile("hlt");
}

// Interrupts stay off and ring 3 uses no stack, so the kernel can keep its own.
void entry(void), user(void);
__asm__(".text\n"
        "entry: test %rax, %rax; jz 1f; and $-16, %rsp; call report; 1: lea (%rdi, %rsi), %rax; sysretq\n"
        "user: xor %eax, %eax; mov $20, %edi; mov $22, %esi; syscall; mov %rax, %rdi; syscall");

static void set_register(uint32_t number, uint64_t value) {
    __asm__ volatile("wrmsr" : : "c"(number), "a"((uint32_t)value), "d"(value >> 32));
}

void kernel_main(void) {
    struct __attribute__((packed)) { uint16_t limit; void *base; } pointer = {sizeof gdt - 1, gdt};
    uint64_t *table;
    __asm__ volatile("lgdt %1; mov %%cr3, %0" : "=r"(table) : "m"(pointer) : "memory");
    for (uint64_t level = 0, *next = table; level < 3; level++, next = (uint64_t *)(*next & -4096)) *next |= 4;
    __asm__ volatile("mov %0, %%cr3" : : "r"(table) : "memory");
    set_register(EFER, 0xD01);
    set_register(STAR, 0x18ul << 48 | 0x10ul << 32);
    set_register(LSTAR, (uint64_t)entry);
    __asm__ volatile("mov $2, %%r11d; sysretq" : : "c"(user) : "r11");
}
