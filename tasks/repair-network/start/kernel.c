#include "irq.h"
#include "net.h"
#include "vga.h"

struct udp_header { uint16_t from_port, to_port, length, checksum; };

static void send_letter(char letter) {
    static uint8_t frame[60] __attribute__((aligned(4)));
    memset(frame + 6, 0xFF, 6);
    *(uint32_t *)(frame + IP_FROM) = 0x0A000202;
    *(struct udp_header *)(frame + INNER) = (struct udp_header){5000, 7, 1, 0};
    frame[DATA] = letter;
    send_ip_back(frame, UDP, sizeof(struct udp_header) + 1);
}

void kernel_main(void) {
    start_card();
    for (;;) {
        char key = inb(0x64) & 1 ? key_to_ascii(inb(0x60)) : 0;
        if (!key) continue;
        send_letter(key);
        vga_printf("echo: %c\n", receive(UDP)[DATA]);
    }
}
