#include <stdio.h>
#include <string.h>

int main(void) {
    char line[80];
    scanf("%79s", line);
    puts(strcmp(line, "swordfish") ? "denied" : "granted");
}
