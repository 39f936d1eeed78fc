#include "gfx.h"

int main(void) {
    gfx_mode(640, 480);
    gfx_circle(320, 240, 60, 0xffff00);
}
