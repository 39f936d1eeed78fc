#include "net.h"
#include "vga.h"

enum { OFFERED = DATA + 16, OPTIONS = DATA + 240, DISCOVER = 1, REQUEST = 3, LEASE_TIME = 51, SERVER_ID = 54 };

static uint8_t *find_option(uint8_t *frame, int code) {
    uint8_t *option = frame + OPTIONS;
    while (*option != code) option += *option ? 2 + option[1] : 1;
    return option;
}

static uint8_t *ask(int type, uint8_t *offer) {
    static uint8_t frame[DATA + 300] __attribute__((aligned(4)));
    memset(frame + 6, 0xFF, INNER - 6); // to everyone
    memcpy(frame + INNER, "\0\x44\0\x43\x01\x34\0\0" "\x01\x01\x06\0" "xid!", 16);
    memcpy(frame + DATA + 28, my_mac, 6);
    memcpy(frame + OPTIONS - 4, (uint8_t[]){0x63, 0x82, 0x53, 0x63, 53, 1, type, offer ? 50 : 255, 4}, 9);
    if (offer) {
        memcpy(frame + OPTIONS + 5, offer + OFFERED, 4);
        memcpy(frame + OPTIONS + 9, find_option(offer, SERVER_ID), 6);
        frame[OPTIONS + 15] = 255;
    }
    send_ip_back(frame, UDP, 308);
    return receive(UDP);
}

void kernel_main(void) {
    start_card();
    memset(my_ip, 0, 4);
    uint8_t *ack = ask(REQUEST, ask(DISCOVER, 0)), *ip = ack + OFFERED, *lease = find_option(ack, LEASE_TIME) + 2;
    vga_printf("address %d.%d.%d.%d lease %u", ip[0], ip[1], ip[2], ip[3], get16(lease) << 16 | get16(lease + 2));
}
