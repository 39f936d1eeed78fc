/* Time since the first of these calls, in steps of 10 ms. That call sets the timer's interrupt up. */
#pragma once
#include <stddef.h>

typedef long time_t, clock_t;
#define CLOCKS_PER_SEC 1000

time_t time(time_t *copy); /* in seconds */
clock_t clock(void);
void sleep_ms(int milliseconds);
