// interrupts-off: so the code after the hlt never runs
volatile int ready;
void kernel_main(void) { while (!ready) __asm__("hlt"); }
