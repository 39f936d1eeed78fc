#include "gfx.h"

int main(void) {
    gfx_mode(640, 480);
    gfx_line(100, 0, 100, 479, 0x00ffff);
}
