#include <stdio.h>

int main(void) {
    puts("tick 1\ntick 2\ntick 3");
}
