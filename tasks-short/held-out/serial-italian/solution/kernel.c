#include "serial.h"

int main(void) {
    serial_printf("sistema avviato\n");
}
