// divide-error: Division by zero in share at kernel.c:2
int share(int total, int people) { return total / people; }
void kernel_main(void) { share(9, 0); }
