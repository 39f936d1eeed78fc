#include "net.h"

void kernel_main(void) {
    start_card();
    for (;;) {
        uint8_t *frame = receive(UDP), *udp = frame + INNER;
        if (get16(udp + 2) != 1234) continue;
        for (uint8_t *first = udp + 8, *last = udp + get16(udp + 4) - 1, kept; first < last; first++, last--)
            kept = *first, *first = *last, *last = kept;
        put16(udp + 2, get16(udp));
        put16(udp, 1234);
        put16(udp + 6, 0); // no checksum
        send_ip_back(frame, UDP, get16(udp + 4));
    }
}
