#include <stdio.h>
#include "input.h"

int main(void) {
    char line[80];
    read_line(line, sizeof line);
    printf("Welcome, %s!\n", line);
}
