/* Clocks and sleeping, on the timer of irq.c. */
#include "internal.h"
#include "time.h"
#include "unistd.h"

/* A tick is a little shorter or longer than 10 ms, which must not cost a whole one more. */
static void rest(uint64_t microseconds)
{
    uint64_t end = maraging_microseconds() + microseconds - microseconds / 1000;
    WAIT_UNTIL(maraging_microseconds() >= end);
}

PUBLIC clock_t clock(void) { return maraging_microseconds() / 1000; }
PUBLIC void sleep_ms(int milliseconds) { rest(milliseconds < 0 ? 0 : milliseconds * 1000ull); }
PUBLIC unsigned sleep(unsigned seconds) { return rest(seconds * 1000000ull), 0; }
PUBLIC int usleep(unsigned microseconds) { return rest(microseconds), 0; }

PUBLIC time_t time(time_t *copy)
{
    time_t now = maraging_microseconds() / 1000000;
    return copy ? *copy = now : now;
}
