#include "serial.h"

void kernel_main(void) {
    serial_print("ready\nHELLO\n");
}
