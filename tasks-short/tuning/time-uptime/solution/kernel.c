#include <stdio.h>
#include <time.h>

int main(void) {
    for (;;) {
        printf("\ruptime: %d", (int)(clock() / CLOCKS_PER_SEC));
        sleep_ms(100);
    }
}
