#include <stdio.h>
#include "input.h"

int main(void) {
    int dx, dy, x = 0;
    for (;;) {
        read_mouse(&dx, &dy);
        printf("x: %d\n", x += dx);
    }
}
