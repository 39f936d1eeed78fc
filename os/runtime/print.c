/* printf and its kin. */
#include "internal.h"
#include "stdio.h"

/* Without a buffer, it is the screen. */
struct sink { char *buffer; size_t size, length; };
struct style { int left, zeros, alternate, width, precision; char sign; };

static void emit(struct sink *sink, const char *text, int length)
{
    if (!sink->buffer) maraging_write(text, length);
    for (int i = 0; i < length; i++, sink->length++)
        if (sink->buffer && sink->length + 1 < sink->size) sink->buffer[sink->length] = text[i];
}

static int length_of(const char *text, int most)
{
    int length = 0;
    while (length != most && text[length]) length++;
    return length;
}

static void emit_field(struct sink *sink, struct style style, const char *prefix, const char *text, int length)
{
    int room = style.width - length - length_of(prefix, -1);
    for (; !style.left && !style.zeros && room > 0; room--) emit(sink, " ", 1);
    emit(sink, prefix, length_of(prefix, -1));
    for (; !style.left && room > 0; room--) emit(sink, "0", 1);
    emit(sink, text, length);
    for (; room > 0; room--) emit(sink, " ", 1);
}

/* Writes backwards from `end`, and returns the start. */
static char *digits(char *end, unsigned long long number, int base, int least, int capitals)
{
    for (; number || least > 0; number /= base, least--) *--end = (capitals ? "0123456789ABCDEF" : "0123456789abcdef")[number % base];
    return end;
}

static void emit_float(struct sink *sink, struct style style, double number, int trims)
{
    char text[48], *end = text + sizeof text, sign[2] = {number < 0 ? '-' : style.sign, 0};
    int places = style.precision < 0 ? 6 : style.precision > 18 ? 18 : style.precision;
    if (number < 0) number = -number;
    if (!(number < 1e19)) return emit_field(sink, style, sign, number == number ? "inf" : "nan", 3);
    unsigned long long scale = 1, whole = number;
    for (int i = 0; i < places; i++) scale *= 10;
    unsigned long long fraction = (number - whole) * scale + 0.5;
    char *first = digits(end, fraction % scale, 10, places, 0);
    if (places) *--first = '.';
    first = digits(first, whole + fraction / scale, 10, 1, 0);
    while (trims && places && (end[-1] == '0' || end[-1] == '.')) places = *--end != '.';
    emit_field(sink, style, sign, first, end - first);
}

static int count(const char **format, va_list *arguments)
{
    if (**format == '*') return ++*format, va_arg(*arguments, int);
    int number = 0;
    while (**format >= '0' && **format <= '9') number = number * 10 + *(*format)++ - '0';
    return number;
}

static void emit_integer(struct sink *sink, struct style style, char kind, int longs, va_list *arguments)
{
    int is_signed = kind == 'd' || kind == 'i', base = kind == 'o' ? 8 : kind == 'b' ? 2 : is_signed || kind == 'u' ? 10 : 16;
    long long number = longs > 1 ? va_arg(*arguments, long long) : longs ? va_arg(*arguments, long) : va_arg(*arguments, int);
    unsigned long long size = is_signed ? (number < 0 ? -number : number) + 0ull : longs > 1 ? number + 0ull : longs ? (unsigned long)number : (unsigned)number;
    char text[72], *end = text + sizeof text, sign[2] = {!is_signed ? 0 : number < 0 ? '-' : style.sign, 0};
    char *first = digits(end, size, base, style.precision < 0 ? 1 : style.precision > 64 ? 64 : style.precision, kind == 'X');
    emit_field(sink, style, kind == 'p' || (base == 16 && style.alternate) ? "0x" : sign, first, end - first);
}

static int format_into(struct sink sink, const char *format, va_list given)
{
    va_list arguments;
    va_copy(arguments, given);
    while (*format) {
        if (*format++ != '%') {
            emit(&sink, format - 1, 1);
            continue;
        }
        struct style style = {.precision = -1};
        for (;; format++) {
            if (*format == '-') style.left = 1;
            else if (*format == '0') style.zeros = 1;
            else if (*format == '#') style.alternate = 1;
            else if (*format == '+' || *format == ' ') style.sign = *format;
            else break;
        }
        style.width = count(&format, &arguments);
        if (style.width < 0) style.left = 1, style.width = -style.width;
        if (*format == '.') format++, style.precision = count(&format, &arguments);
        int longs = 0;
        for (; *format == 'l' || *format == 'z' || *format == 'h'; format++) longs += *format != 'h';
        char kind = *format ? *format++ : '%';
        if (kind == 's') {
            const char *text = va_arg(arguments, const char *);
            emit_field(&sink, style, "", text ? text : "(null)", length_of(text ? text : "(null)", style.precision));
        } else if (kind == 'c' || kind == '%') {
            emit_field(&sink, style, "", (char[]){kind == 'c' ? va_arg(arguments, int) : '%'}, 1);
        } else if (kind == 'f' || kind == 'g' || kind == 'e') {
            emit_float(&sink, style, va_arg(arguments, double), kind == 'g');
        } else {
            emit_integer(&sink, style, kind, longs + (kind == 'p'), &arguments);
        }
    }
    va_end(arguments);
    if (sink.size) sink.buffer[sink.length < sink.size ? sink.length : sink.size - 1] = 0;
    return sink.length;
}

#define SCREEN ((struct sink){0, 0, 0})
#define BUFFER(to, size) ((struct sink){size ? to : "", size, 0})
#define FORMAT_INTO(sink)                              \
    va_list arguments;                                 \
    va_start(arguments, format);                       \
    int length = format_into(sink, format, arguments); \
    va_end(arguments);                                 \
    return length

PUBLIC int printf(const char *format, ...) { FORMAT_INTO(SCREEN); }
PUBLIC int fprintf(FILE *stream, const char *format, ...) { (void)stream; FORMAT_INTO(SCREEN); }
PUBLIC int sprintf(char *to, const char *format, ...) { FORMAT_INTO(BUFFER(to, SIZE_MAX)); }
PUBLIC int snprintf(char *to, size_t size, const char *format, ...) { FORMAT_INTO(BUFFER(to, size)); }
PUBLIC int vprintf(const char *format, va_list arguments) { return format_into(SCREEN, format, arguments); }
PUBLIC int vsnprintf(char *to, size_t size, const char *format, va_list arguments) { return format_into(BUFFER(to, size), format, arguments); }

static int put(char character)
{
    maraging_write(&character, 1);
    return (uint8_t)character;
}

PUBLIC int putchar(int character) { return put(character); }
PUBLIC int putc(int character, FILE *stream) { return (void)stream, put(character); }
PUBLIC int fputc(int character, FILE *stream) { return (void)stream, put(character); }
PUBLIC int fputs(const char *text, FILE *stream) { return (void)stream, maraging_write(text, length_of(text, -1)), 0; }
PUBLIC int puts(const char *text) { return maraging_write(text, length_of(text, -1)), put('\n'); }
PUBLIC int fflush(FILE *stream) { return (void)stream, 0; }
