#include <stdio.h>
#include "input.h"

int main(void) {
    while (read_key() != ' ') {}
    puts("saut");
}
