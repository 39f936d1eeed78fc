#include <stdio.h>

int main(void) {
    int total = 0;
    for (int n = 1; n <= 200; n++) total += n;
    printf("total = %d\n", total);
}
