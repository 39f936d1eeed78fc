#include <stdio.h>
#include "input.h"

int main(void) {
    int dx, dy;
    while (!(read_mouse(&dx, &dy) & 2)) {}
    puts("menu");
}
