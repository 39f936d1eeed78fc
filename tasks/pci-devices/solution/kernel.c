#include "io.h"
#include "vga.h"

static uint32_t read_config(int function, int offset) {
    outl(0xCF8, 1u << 31 | function << 8 | offset);
    return inl(0xCFC);
}

void kernel_main(void) {
    for (int function = 0; function < 32 * 8; function++) {
        uint32_t id = read_config(function, 0);
        if (id != ~0u) vga_printf("%04x:%04x class %02x\n", id & 0xFFFF, id >> 16, read_config(function, 8) >> 24);
    }
}
