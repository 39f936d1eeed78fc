#include <stdio.h>

int main(void) {
    puts("square: 529");
}
