#include <stdio.h>
#include "input.h"

int main(void) {
    int dx, dy;
    for (;;) {
        read_mouse(&dx, &dy);
        printf("dx=%d\n", dx);
    }
}
