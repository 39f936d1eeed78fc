#include "vga.h"

void kernel_main(void) {
    for (int number = 900; number < 1000; number++) {
        int divisor = 2;
        while (divisor * divisor <= number && number % divisor) divisor++;
        if (divisor * divisor > number) vga_printf("%d ", number);
    }
}
