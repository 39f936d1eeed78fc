#include "serial.h"

int main(void) {
    for (;;) {
        serial_getc();
        serial_printf("ACK");
    }
}
