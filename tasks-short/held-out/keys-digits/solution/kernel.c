#include <stdio.h>
#include "input.h"

int main(void) {
    for (;;) {
        int key = read_key();
        if (key >= '0' && key <= '9') putchar(key);
    }
}
