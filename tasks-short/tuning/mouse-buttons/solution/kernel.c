#include <stdio.h>
#include "input.h"

int main(void) {
    int dx, dy;
    for (;;) {
        int buttons = read_mouse(&dx, &dy);
        if (buttons) puts(buttons & 1 ? "left" : "right");
    }
}
