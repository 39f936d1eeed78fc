#include <stdio.h>

int main(void) {
    puts("bom dia a todos");
}
