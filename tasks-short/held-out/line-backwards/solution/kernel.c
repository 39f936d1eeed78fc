#include <stdio.h>

int main(void) {
    char word[80];
    int length = 0;
    scanf("%79s", word);
    while (word[length]) length++;
    while (length) putchar(word[--length]);
}
