/* Standard input: getchar, fgets and scanf. */
#include "internal.h"
#include "stdio.h"

static char typed[258];
/* What is left of the last line. */
static const char *unread = typed;

/* From the keyboard, it waits for a line when the last is used up. */
static char peek(const char **from)
{
    if (from == &unread && !*unread) {
        char *end = maraging_line(typed, sizeof typed - 1);
        while (*end) end++;
        end[0] = '\n', end[1] = 0;
        unread = typed;
    }
    return **from;
}

static int is_space(char character)
{
    return character == ' ' || (character >= '\t' && character <= '\r');
}

static void skip_spaces(const char **from)
{
    while (is_space(peek(from))) ++*from;
}

/* `set` is what follows `%[`. */
static int is_in_set(const char *set, char character)
{
    int is_inverted = *set == '^', is_listed = 0;
    for (const char *first = set += is_inverted; *set && (*set != ']' || set == first); set++) {
        int is_range = set[1] == '-' && set[2] && set[2] != ']';
        is_listed |= is_range ? character >= set[0] && character <= set[2] : character == *set;
        set += 2 * is_range;
    }
    return is_listed != is_inverted;
}

/* Stores one field at `to` unless that is null, and returns whether there was one. */
static int scan_field(const char **from, const char *kind, int width, int size, void *to)
{
    if (*kind != 'c' && *kind != '[') skip_spaces(from);
    peek(from);
    const char *start = *from;
    if (*kind == 'c' || *kind == 's' || *kind == '[') {
        char *text = to;
        for (int left = width ? width : *kind == 'c' ? 1 : -1; left && **from; left--, ++*from) {
            if (*kind == 's' ? is_space(**from) : *kind == '[' && !is_in_set(kind + 1, **from)) break;
            if (text) *text++ = **from;
        }
        if (text && *kind != 'c' && *from != start) *text = 0;
    } else if (*kind == 'f' || *kind == 'g' || *kind == 'e') {
        double number = maraging_read_float(from);
        if (to && *from != start && size > 0) *(double *)to = number;
        else if (to && *from != start) *(float *)to = number;
    } else {
        long long number = maraging_read_integer(from, *kind == 'x' || *kind == 'X' ? 16 : *kind == 'o' ? 8 : *kind == 'i' ? 0 : 10, width);
        int bytes = size > 1 ? 8 : size == 1 ? (int)sizeof(long) : 4 >> -size;
        for (int i = 0; to && *from != start && i < bytes; i++) ((char *)to)[i] = number >> 8 * i;
    }
    return *from != start;
}

static int scan(const char **from, const char *format, va_list arguments)
{
    int stored = 0;
    for (; *format; format++) {
        if (is_space(*format)) {
            // At the end of a format, a typist would have to begin another line.
            if (format[1]) skip_spaces(from);
        } else if (*format != '%' || *++format == '%') {
            if (peek(from) != *format) break;
            ++*from;
        } else {
            int is_kept = *format != '*', width = 0, size = 0;
            for (format += !is_kept; *format >= '0' && *format <= '9'; format++) width = width * 10 + *format - '0';
            for (; *format == 'l' || *format == 'z' || *format == 'h'; format++) size += *format == 'h' ? -1 : 1;
            if (!*format || !scan_field(from, format, width, size, is_kept ? va_arg(arguments, void *) : 0)) break;
            stored += is_kept;
            if (*format == '[')
                for (format += format[1] == '^' ? 2 : 1; *format && format[1] && *++format != ']';) {}
        }
    }
    return stored;
}

#define SCAN(from)                               \
    va_list arguments;                           \
    va_start(arguments, format);                 \
    int stored = scan(from, format, arguments);  \
    va_end(arguments);                           \
    return stored

PUBLIC int scanf(const char *format, ...) { SCAN(&unread); }
PUBLIC int sscanf(const char *text, const char *format, ...) { SCAN(&text); }

static int next(void)
{
    return *unread ? *unread++ : maraging_key(1);
}

PUBLIC int getchar(void) { return next(); }
PUBLIC int getc(FILE *stream) { return (void)stream, next(); }
PUBLIC int fgetc(FILE *stream) { return (void)stream, next(); }

PUBLIC char *fgets(char *line, int size, FILE *stream)
{
    (void)stream;
    int length = 0;
    for (peek(&unread); *unread && length < size - 1;) line[length++] = *unread++;
    if (size > 0) line[length] = 0;
    return line;
}
