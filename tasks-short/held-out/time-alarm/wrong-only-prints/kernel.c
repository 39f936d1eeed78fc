#include <stdio.h>

int main(void) {
    puts("time is up");
}
