#include <stdio.h>

int main(void) {
    puts("uptime: 1\nuptime: 4");
}
