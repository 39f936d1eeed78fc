#include <stdio.h>

int main(void) {
    puts("sum: 0");
}
