#include <stdio.h>
#include "input.h"

int main(void) {
    for (;;) printf("%d\n", read_key());
}
