#include "net.h"

enum { ECHO_REPLY = 0, ECHO_REQUEST = 8 };

void kernel_main(void) {
    start_card();
    for (;;) {
        uint8_t *frame = receive(ICMP), *icmp = frame + INNER;
        int length = get16(frame + IP_LENGTH) - 20;
        if (icmp[0] != ECHO_REQUEST || memcmp(frame + IP_TO, my_ip, 4)) continue;
        icmp[0] = ECHO_REPLY;
        put_checksum(icmp + 2, icmp, length);
        send_ip_back(frame, ICMP, length);
    }
}
