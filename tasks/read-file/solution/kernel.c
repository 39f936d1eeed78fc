#include <stdint.h>
#include "io.h"
#include "string.h"
#include "vga.h"

static union {
    uint16_t words[256];
    char text[513];
} sector;

static void read_sector(uint32_t number) {
    outb(0x1F6, 0xE0);
    outb(0x1F2, 1);
    for (int i = 0; i < 3; i++) outb(0x1F3 + i, number >> 8 * i);
    outb(0x1F7, 0x20);
    while ((inb(0x1F7) & 0x88) != 0x08) {}
    for (int i = 0; i < 256; i++) sector.words[i] = inw(0x1F0);
}

void kernel_main(void) {
    for (uint32_t header = 0; read_sector(header), sector.text[0];) {
        uint32_t size = 0;
        for (int i = 124; i < 135; i++) size = size * 8 + sector.text[i] - '0';
        uint32_t end = header + 1 + (size + 511) / 512;
        int is_wanted = strcmp(sector.text, "note.txt") == 0;
        while (++header < end) {
            read_sector(header);
            if (is_wanted) vga_print(sector.text);
        }
    }
}
