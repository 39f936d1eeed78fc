#include <stdio.h>

int main(void) {
    puts("wait\nready");
}
