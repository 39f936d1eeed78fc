#include <stdio.h>

int main(void) {
    puts("right\nleft");
}
