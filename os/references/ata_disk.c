// A hard disk: reads and writes sectors of the first ATA drive by polling (needs --disk).
#include <stdint.h>
#include "io.h"
#include "vga.h"

enum { DATA = 0x1F0, COUNT = 0x1F2, SECTOR = 0x1F3, DRIVE = 0x1F6, COMMAND = 0x1F7, STATUS = 0x1F7, CONTROL = 0x3F6 };
enum { READ = 0x20, WRITE = 0x30, FLUSH = 0xE7, NO_INTERRUPTS = 0x02, MASTER_BY_NUMBER = 0xE0 };
enum { FAILED = 0x01, WANTS_DATA = 0x08, BUSY = 0x80 };

static int wait_for_drive(void) {
    while (inb(STATUS) & BUSY) {}
    return inb(STATUS);
}

// Returns 0 if the drive refuses, or there is none.
static int begin(int command, uint32_t sector) {
    outb(CONTROL, NO_INTERRUPTS);
    outb(DRIVE, MASTER_BY_NUMBER | sector >> 24);
    outb(COUNT, 1);
    for (int i = 0; i < 3; i++) outb(SECTOR + i, sector >> 8 * i);
    outb(COMMAND, command);
    return (wait_for_drive() & (FAILED | WANTS_DATA)) == WANTS_DATA;
}

static int read_sector(uint32_t sector, uint16_t *words) {
    if (!begin(READ, sector)) return 0;
    for (int i = 0; i < 256; i++) words[i] = inw(DATA);
    return 1;
}

static void write_sector(uint32_t sector, const uint16_t *words) {
    if (!begin(WRITE, sector)) return;
    for (int i = 0; i < 256; i++) outw(DATA, words[i]);
    wait_for_drive();
    outb(COMMAND, FLUSH);
    wait_for_drive();
}

void kernel_main(void) {
    static uint16_t words[256];
    if (!read_sector(0, words)) {
        vga_print("no disk");
        return;
    }
    words[0]++;
    write_sector(0, words);
    vga_printf("boot number %d", words[0]);
}
