#include <stdio.h>
#include <unistd.h>

int main(void) {
    for (int n = 3; n; n--) {
        printf("%d\n", n);
        sleep(1);
    }
    puts("liftoff");
}
