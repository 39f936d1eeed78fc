#include <stdio.h>
#include <string.h>

int main(void) {
    char line[80];
    while (fgets(line, sizeof line, stdin)) printf("length: %d\n", (int)strcspn(line, "\n"));
}
