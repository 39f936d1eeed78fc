#include <stdio.h>
#include "serial.h"

int main(void) {
    for (;;) putchar(serial_getc());
}
