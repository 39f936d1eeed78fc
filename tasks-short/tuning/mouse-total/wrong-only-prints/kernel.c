#include <stdio.h>

int main(void) {
    puts("x: 12\nx: 42");
}
