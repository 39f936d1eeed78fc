#include <stdio.h>
#include "vga.h"

int main(void) {
    vga_color(BLACK);
    vga_background(RED);
    puts("low battery");
}
