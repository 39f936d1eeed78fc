#include <stdio.h>
#include "serial.h"

int main(void) {
    for (int n = 1; n <= 5; n++) serial_printf("%d ", n * n);
}
