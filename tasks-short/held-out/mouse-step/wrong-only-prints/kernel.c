#include <stdio.h>

int main(void) {
    puts("dx=17\ndx=-6");
}
