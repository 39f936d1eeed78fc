#include <stdio.h>

int main(void) {
    puts("3\n2\n1\nliftoff");
}
