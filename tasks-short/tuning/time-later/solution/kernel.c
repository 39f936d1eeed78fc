#include <stdio.h>
#include <time.h>

int main(void) {
    puts("wait");
    sleep_ms(5000);
    puts("ready");
}
