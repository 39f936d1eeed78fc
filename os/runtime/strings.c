/* The string functions that few kernels need. */
#include "internal.h"
#include "string.h"

/* How many characters at the start are in the set, or are not. */
static size_t span(const char *text, const char *set, int wanted)
{
    for (size_t length = 0;; length++) {
        const char *member = set;
        while (*member && *member != text[length]) member++;
        if (!text[length] || (*member != 0) != wanted) return length;
    }
}

static char *append(char *to, const char *from, size_t count)
{
    volatile char *end = to + span(to, "", 0);
    while (count-- && *from) *end++ = *from++;
    *end = 0;
    return to;
}

PUBLIC size_t strspn(const char *text, const char *set) { return span(text, set, 1); }
PUBLIC size_t strcspn(const char *text, const char *set) { return span(text, set, 0); }
PUBLIC char *strcat(char *to, const char *from) { return append(to, from, SIZE_MAX); }
PUBLIC char *strncat(char *to, const char *from, size_t count) { return append(to, from, count); }

PUBLIC char *strrev(char *text)
{
    for (size_t left = 0, right = span(text, "", 0); left + 1 < right; left++) {
        char first = text[left];
        text[left] = text[--right];
        text[right] = first;
    }
    return text;
}

PUBLIC char *strncpy(char *to, const char *from, size_t count)
{
    for (size_t i = 0; i < count; i++) to[i] = *from ? *from++ : 0;
    return to;
}

PUBLIC char *strchr(const char *text, int character)
{
    while (*text && *text != (char)character) text++;
    return *text == (char)character ? (char *)text : 0;
}

PUBLIC char *strrchr(const char *text, int character)
{
    const char *last = 0;
    do if (*text == (char)character) last = text;
    while (*text++);
    return (char *)last;
}

PUBLIC char *strstr(const char *text, const char *part)
{
    do {
        size_t alike = 0;
        while (part[alike] && text[alike] == part[alike]) alike++;
        if (!part[alike]) return (char *)text;
    } while (*text++);
    return 0;
}

PUBLIC char *strtok(char *text, const char *separators)
{
    static char *rest = "";
    if (!text) text = rest;
    text += span(text, separators, 1);
    rest = text + span(text, separators, 0);
    if (*rest) *rest++ = 0;
    return *text ? text : 0;
}
