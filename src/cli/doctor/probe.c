/* The kernel that `doctor` boots: it writes to the screen and to COM1, and reports each scan code on COM1. */
#include "io.h"
#include "serial.h"
#include "vga.h"

enum { PS2_DATA = 0x60, PS2_STATUS = 0x64, OUTPUT_FULL = 1 };

void kernel_main(void) {
    vga_print("screen works");
    serial_print("serial works\n");
    for (;;)
        if (inb(PS2_STATUS) & OUTPUT_FULL)
            serial_printf("scan code %02x\n", inb(PS2_DATA));
}
