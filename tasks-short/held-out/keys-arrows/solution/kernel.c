#include <stdio.h>
#include "input.h"

int main(void) {
    for (;;) {
        int key = read_key();
        if (key == KEY_UP) puts("north");
        if (key == KEY_DOWN) puts("south");
    }
}
