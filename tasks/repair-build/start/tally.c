#include "tally.h"

void tally_add(struct tally *tally, int value) {
    tally->count++;
    tally->sum += value;
    if (value > tally->count) tally->max = value;
}
