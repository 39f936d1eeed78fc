#pragma once

struct tally {
    int count, sum, max;
}

void tally_add(struct tally *tally, int value);
