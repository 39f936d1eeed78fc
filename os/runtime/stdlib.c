/* Numbers from text, random numbers, sorting, and the ways to end. */
#include "internal.h"
#include "stdlib.h"

static int digit(char character)
{
    return character >= '0' && character <= '9' ? character - '0' : (character | 32) >= 'a' && (character | 32) <= 'z' ? (character | 32) - 'a' + 10 : 99;
}

static const char *after_sign(const char *text, int *is_negative)
{
    while (*text == ' ' || (*text >= '\t' && *text <= '\r')) text++;
    *is_negative = *text == '-';
    return text + (*text == '-' || *text == '+');
}

/* Moves `text` past the number, if there is one. */
PUBLIC long long maraging_read_integer(const char **text, int base, int most_characters)
{
    int is_negative;
    const char *start = *text, *next = after_sign(start, &is_negative);
    if ((base == 0 || base == 16) && next[0] == '0' && (next[1] | 32) == 'x' && digit(next[2]) < 16) base = 16, next += 2;
    if (base == 0) base = *next == '0' ? 8 : 10;
    unsigned long long number = 0;
    for (; digit(*next) < base && (!most_characters || next - start < most_characters); *text = ++next) number = number * base + digit(*next);
    return is_negative ? -number : number;
}

PUBLIC double maraging_read_float(const char **text)
{
    int is_negative;
    const char *next = after_sign(*text, &is_negative);
    double number = 0, scale = 1;
    for (; digit(*next) < 10; *text = ++next) number = number * 10 + digit(*next);
    for (next += *next == '.'; digit(*next) < 10; *text = ++next) number = number * 10 + digit(*next), scale *= 10;
    return (is_negative ? -number : number) / scale;
}

static long long read(const char *text, char **end, int base)
{
    long long number = maraging_read_integer(&text, base, 0);
    if (end) *end = (char *)text;
    return number;
}

PUBLIC int atoi(const char *text) { return read(text, 0, 10); }
PUBLIC long atol(const char *text) { return read(text, 0, 10); }
PUBLIC long strtol(const char *text, char **end, int base) { return read(text, end, base); }
PUBLIC unsigned long strtoul(const char *text, char **end, int base) { return read(text, end, base); }
PUBLIC double atof(const char *text) { return maraging_read_float(&text); }
PUBLIC int abs(int number) { return number < 0 ? -number : number; }
PUBLIC long labs(long number) { return number < 0 ? -number : number; }

static uint64_t random_state = 1;

PUBLIC void srand(unsigned seed) { random_state = seed; }

/* Knuth's constants for a generator of 64 bits, whose top ones are the best. */
PUBLIC int rand(void)
{
    random_state = random_state * 6364136223846793005ull + 1442695040888963407ull;
    return random_state >> 33;
}

/* Shell's sort, which needs no stack. */
PUBLIC void qsort(void *items, size_t count, size_t size, int (*compare)(const void *, const void *))
{
    char *first = items;
    for (size_t gap = count / 2 * size; gap; gap = gap / size / 2 * size)
        for (size_t next = gap; next < count * size; next += size)
            for (size_t at = next; at >= gap && compare(first + at - gap, first + at) > 0; at -= gap)
                for (char *byte = first + at; byte < first + at + size; byte++) {
                    char kept = *byte;
                    *byte = *(byte - gap);
                    *(byte - gap) = kept;
                }
}

PUBLIC void exit(int status)
{
    (void)status;
    for (;;) __asm__ volatile("cli; hlt");
}

PUBLIC void abort(void)
{
    __builtin_trap();
}
