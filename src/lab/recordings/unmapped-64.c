// page-fault: it wrote 0x8000000000, which is not mapped. Map that page, or correct the pointer. Its entries: PML4[1]=0x0.
void kernel_main(void) { *(volatile int *)0x8000000000 = 1; }
