#include <stdio.h>

int main(void) {
    puts("sistema avviato");
}
