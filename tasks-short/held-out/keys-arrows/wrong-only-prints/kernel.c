#include <stdio.h>

int main(void) {
    puts("south north");
}
