#include <stdio.h>
#include "input.h"

int main(void) {
    int dx, dy;
    read_mouse(&dx, &dy);
    puts("moved");
}
