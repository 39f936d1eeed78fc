/* A failed assertion crashes, so that its line is named. */
#pragma once

#define assert(condition) ((condition) ? (void)0 : __builtin_trap())
