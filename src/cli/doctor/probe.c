/* The kernel that `doctor` boots: it writes to the screen and to COM1, sleeps for a second, and reports each scan code. */
#include "io.h"
#include "irq.h"
#include "serial.h"
#include "vga.h"

enum { PS2_DATA = 0x60, PS2_STATUS = 0x64, OUTPUT_FULL = 1, TIMER_HZ = 100 };

static volatile int ticks;

static void tick(void) { ticks++; }

void kernel_main(void) {
    vga_print("screen works");
    serial_print("serial works\n");
    timer_set_hz(TIMER_HZ);
    irq_install(0, tick);
    while (ticks < TIMER_HZ)
        __asm__ volatile("hlt");
    serial_print("timer works\n");
    for (;;)
        if (inb(PS2_STATUS) & OUTPUT_FULL)
            serial_printf("scan code %02x\n", inb(PS2_DATA));
}
