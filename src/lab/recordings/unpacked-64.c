// bad-gate: shifted by 48 bits of padding
char idt[4096];
struct { short limit; void *base; } pointer = {4095, idt};
void kernel_main(void) { __asm__("lidt pointer; int3"); }
