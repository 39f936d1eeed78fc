#include <stdio.h>
#include <time.h>

int main(void) {
    printf("loading");
    for (;;) {
        sleep_ms(1000);
        putchar('.');
    }
}
