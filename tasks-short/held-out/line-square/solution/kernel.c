#include <stdio.h>

int main(void) {
    int number;
    scanf("%d", &number);
    printf("square: %d\n", number * number);
}
