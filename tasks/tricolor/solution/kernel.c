#include "gfx.h"

void kernel_main(void) {
    gfx_mode(640, 480);
    gfx_rect(0, 0, 213, 480, 0x0055A4);
    gfx_rect(213, 0, 214, 480, 0xFFFFFF);
    gfx_rect(427, 0, 213, 480, 0xEF4135);
}
