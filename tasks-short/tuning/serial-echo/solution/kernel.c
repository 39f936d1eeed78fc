#include "serial.h"

int main(void) {
    for (;;) serial_putc(serial_getc());
}
