// bad-gate: IRQ 0 (timer) arrived on vector 8 in kernel_main at kernel.c:2, but no IDT is loaded
void kernel_main(void) { __asm__("sti; hlt"); }
