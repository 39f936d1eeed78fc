/* The usual functions, on the x87. */
#include "internal.h"
#include "math.h"

#define X87(code, x) ({ long double result = (x); __asm__(code : "+t"(result)); result; })
/* For an instruction that takes two numbers and leaves one. */
#define X87_OF_TWO(code, top, below) ({ long double result = (top); __asm__(code : "+t"(result) : "u"((long double)(below)) : "st(1)"); result; })

static double whole_part(double x)
{
    return x > -1e18 && x < 1e18 ? (long long)x : x;
}

static long double two_to(long double x)
{
    long double whole = X87("frndint", x), result = X87("f2xm1", x - whole) + 1;
    __asm__("fscale" : "+t"(result) : "u"(whole));
    return result;
}

PUBLIC double sqrt(double x) { return X87("fsqrt", x); }
PUBLIC double fabs(double x) { return x < 0 ? -x : x; }
PUBLIC double floor(double x) { return whole_part(x) - (whole_part(x) > x); }
PUBLIC double ceil(double x) { return whole_part(x) + (whole_part(x) < x); }
PUBLIC double round(double x) { return whole_part(x < 0 ? x - 0.5 : x + 0.5); }
PUBLIC double sin(double x) { return X87("fsin", x); }
PUBLIC double cos(double x) { return X87("fcos", x); }
PUBLIC double tan(double x) { return X87("fsin", x) / X87("fcos", x); }
PUBLIC double atan2(double y, double x) { return X87_OF_TWO("fpatan", x, y); }
PUBLIC double log(double x) { return X87_OF_TWO("fyl2x", x, 0.693147180559945309417L); }
PUBLIC double exp(double x) { return two_to(x * 1.442695040888963407360L); }
PUBLIC double fmod(double x, double y) { return x - whole_part(x / y) * y; }

/* Whole powers are multiplied out, so that pow(10, 2) is 100 exactly. */
PUBLIC double pow(double x, double y)
{
    if (y != whole_part(y) || y > 1024 || y < -1024) return x == 0 ? 0 : two_to(X87_OF_TWO("fyl2x", x, y));
    long double result = 1;
    for (int left = y < 0 ? -y : y; left > 0; left--) result *= x;
    return y < 0 ? 1 / result : result;
}
