#include "io.h"
#include "irq.h"
#include "string.h"
#include "vga.h"

enum { RX_CONTROL = 0x100 / 4, TX_CONTROL = 0x400 / 4, RX_RING = 0x2800 / 4, TX_RING = 0x3800 / 4, MAC = 0x5400 / 4 };
enum { LENGTH = 2, TAIL = 6 }; // words from a ring's first register
enum { MEMORY = 2, BUS_MASTER = 4, ENABLE = 2, LAST_WITH_CRC = 3 << 24 };

static volatile struct { uint32_t buffer, high, command, status; } rx[8] __attribute__((aligned(128))), tx[8] __attribute__((aligned(128)));
static uint8_t reply[2048], request[60] = "\xFF\xFF\xFF\xFF\xFF\xFF......\x08\x06\0\x01\x08\0\x06\x04\0\x01"
                                          "......\x0A\0\x02\x0F\0\0\0\0\0\0\x0A\0\x02\x02";

static void wake_up(void) {}

void kernel_main(void) {
    uint32_t config = 1u << 31;
    while (outl(0xCF8, config), inl(0xCFC) != 0x100E8086) config += 1 << 11;
    outl(0xCF8, config + 4), outw(0xCFC, MEMORY | BUS_MASTER);
    outl(0xCF8, config + 0x10);
    volatile uint32_t *card = (uint32_t *)(inl(0xCFC) & -16), mac[2] = {card[MAC], card[MAC + 1]};
    memcpy(request + 6, memcpy(request + 22, (void *)mac, 6), 6);

    rx[0].buffer = (uint32_t)reply;
    card[RX_RING] = (uint32_t)rx, card[RX_RING + LENGTH] = sizeof rx, card[RX_RING + TAIL] = 1;
    card[RX_CONTROL] = ENABLE;
    tx[0].buffer = (uint32_t)request, tx[0].command = LAST_WITH_CRC | sizeof request;
    card[TX_RING] = (uint32_t)tx, card[TX_RING + LENGTH] = sizeof tx;
    card[TX_CONTROL] = ENABLE;
    card[TX_RING + TAIL] = 1;

    irq_install(0, wake_up);
    while (!rx[0].status) __asm__ volatile("hlt");
    for (int i = 0; i < 6; i++) vga_printf(i ? ":%02x" : "10.0.2.2 is at %02x", reply[22 + i]);
}
