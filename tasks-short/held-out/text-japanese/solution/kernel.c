#include <stdio.h>

int main(void) {
    puts("power on");
}
