/* Memory and strings. */
#include "string.h"
#include "internal.h"

PUBLIC void *memcpy(void *to, const void *from, size_t count)
{
    void *next = to;
    size_t words = count / 4;
    __asm__ volatile("rep movsl; mov %k3, %%ecx; rep movsb" : "+D"(next), "+S"(from), "+&c"(words) : "r"(count % 4) : "memory");
    return to;
}

PUBLIC void *memmove(void *to, const void *from, size_t count)
{
    uint8_t *target = to;
    const uint8_t *source = from;
    if (target < source)
        for (size_t i = 0; i < count; i++) target[i] = source[i];
    else
        while (count--) target[count] = source[count];
    return to;
}

PUBLIC void *memset(void *to, int value, size_t count)
{
    void *next = to;
    __asm__ volatile("rep stosb" : "+D"(next), "+c"(count) : "a"(value) : "memory");
    return to;
}

PUBLIC int memcmp(const void *left, const void *right, size_t count)
{
    for (const uint8_t *a = left, *b = right; count--; a++, b++)
        if (*a != *b) return *a - *b;
    return 0;
}

PUBLIC size_t strlen(const char *text)
{
    size_t length = 0;
    while (text[length]) length++;
    return length;
}

static int compare(const char *left, const char *right, size_t count)
{
    for (; count && *left && *left == *right; count--) left++, right++;
    return count ? (uint8_t)*left - (uint8_t)*right : 0;
}

PUBLIC int strcmp(const char *left, const char *right)
{
    return compare(left, right, SIZE_MAX);
}

PUBLIC int strncmp(const char *left, const char *right, size_t count)
{
    return compare(left, right, count);
}

PUBLIC char *strcpy(char *to, const char *from)
{
    for (char *next = to; (*next++ = *from++);) {}
    return to;
}
