#include <stdio.h>

int main(void) {
    puts("109\n53");
}
