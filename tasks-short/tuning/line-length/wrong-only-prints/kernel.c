#include <stdio.h>

int main(void) {
    puts("length: 6");
}
