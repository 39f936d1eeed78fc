#include <stdio.h>
#include <time.h>

int main(void) {
    sleep_ms(4000);
    puts("time is up");
}
