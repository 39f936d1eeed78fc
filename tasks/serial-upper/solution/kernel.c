#include "serial.h"

void kernel_main(void) {
    serial_print("ready\n");
    for (;;) {
        int byte = serial_read();
        if (byte >= 0) serial_putc(byte >= 'a' && byte <= 'z' ? byte - 32 : byte);
    }
}
