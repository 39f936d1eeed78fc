// Pre-emptive multitasking: each task has a stack, and the timer interrupt switches between them.
#include "irq.h"
#include "vga.h"

enum { TASKS = 3, STACK_WORDS = 1024, SAVED_REGISTERS = 8 };

static unsigned long stacks[TASKS][STACK_WORDS] __attribute__((aligned(16))), *saved_sp[TASKS]; // task 0 is kernel_main, on the boot stack
static int current;
static volatile unsigned work[TASKS];

// Leaves the registers on this stack, and returns to wherever the other stack last called it from.
void switch_stack(unsigned long **save, unsigned long *load);
#ifdef __x86_64__
__asm__(".text; switch_stack: .irp r, rbx,rbp,rsi,rdi,r12,r13,r14,r15; push %\\r; .endr; mov %rsp, (%rdi)\n"
        "mov %rsi, %rsp; .irp r, r15,r14,r13,r12,rdi,rsi,rbp,rbx; pop %\\r; .endr; ret");
#else
__asm__(".text; switch_stack: mov 4(%esp), %eax; mov 8(%esp), %edx; pusha; mov %esp, (%eax); mov %edx, %esp; popa; ret");
#endif

// The PIC must have its end of interrupt before the switch, as this call returns only on the task's next turn.
static void on_timer(void) {
    __asm__ volatile("outb %%al, $0x20" : : "a"(0x20));
    int previous = current;
    current = (current + 1) % TASKS;
    switch_stack(&saved_sp[previous], saved_sp[current]);
}

static void worker(void) {
    int self = current;
    __asm__ volatile("sti"); // a task is first entered from inside the interrupt
    while (work[self] < 500000) work[self]++; // never yields
    for (;;) __asm__ volatile("hlt");
}

// Lays out a new stack as if the task had called switch_stack just before its first instruction.
static void spawn(int task, void (*entry)(void)) {
    unsigned long *top = &stacks[task][STACK_WORDS - 2];
    *top = (unsigned long)entry;
    saved_sp[task] = top - SAVED_REGISTERS;
}

void kernel_main(void) {
    for (int task = 1; task < TASKS; task++) spawn(task, worker);
    timer_set_hz(100);
    irq_install(0, on_timer);
    for (unsigned shown = 0;;) {
        __asm__ volatile("hlt");
        if (shown == work[1] + work[2]) continue;
        shown = work[1] + work[2];
        vga_printf("task 1: %u, task 2: %u\n", work[1], work[2]);
    }
}
