#include <stdio.h>

int main(void) {
    puts("1 4 9 16 25");
}
