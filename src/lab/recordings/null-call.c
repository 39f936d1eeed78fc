// wild-jump: A call through a null function pointer in kernel_main at kernel.c:3
void (*later)(void);
void kernel_main(void) { later(); }
