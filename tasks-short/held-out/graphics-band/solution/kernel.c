#include "gfx.h"

int main(void) {
    gfx_mode(800, 600);
    gfx_clear(0x000080);
    gfx_rect(0, 0, 800, 30, 0xc0c0c0);
}
