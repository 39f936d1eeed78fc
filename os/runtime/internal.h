/* Shared by the library's own files. They never call a public name, which a kernel may have redefined. */
#pragma once
#include <stdarg.h>
#include <stdint.h>

/* A kernel's own definition of the name wins at the link. */
#define PUBLIC __attribute__((weak))

static inline uint8_t port_read(uint16_t port)
{
    uint8_t value;
    __asm__ volatile("inb %1, %0" : "=a"(value) : "d"(port));
    return value;
}

static inline void port_write(uint16_t port, uint8_t value)
{
    __asm__ volatile("outb %0, %1" : : "a"(value), "d"(port));
}

static inline void port_write16(uint16_t port, uint16_t value)
{
    __asm__ volatile("outw %0, %1" : : "a"(value), "d"(port));
}

/* Sends printf's output to `put`. Knows the flags 0 and -, a width, and d i u x X p c s. */
static inline void format_to(void (*put)(char), const char *format, va_list arguments)
{
    for (; *format; format++) {
        if (*format != '%' || !format[1]) {
            put(*format);
            continue;
        }
        int left = *++format == '-', width = 0, negative = 0, length = 0;
        format += left;
        char padding = *format == '0' && !left ? '0' : ' ', digits[24], *first = digits + 23;
        *first = 0;
        while (*format >= '0' && *format <= '9') width = width * 10 + *format++ - '0';
        int is_long = *format == 'l' || *format == 'z' || *format == 'p';
        while (*format == 'l' || *format == 'z') format++;
        char kind = *format;
        if (!kind) return;
        if (kind == 's') {
            first = va_arg(arguments, char *);
        } else if (kind == 'd' || kind == 'i' || kind == 'u' || kind == 'x' || kind == 'X' || kind == 'p') {
            unsigned long number = is_long ? va_arg(arguments, unsigned long) : va_arg(arguments, unsigned);
            unsigned base = kind == 'x' || kind == 'X' || kind == 'p' ? 16 : 10;
            negative = (kind == 'd' || kind == 'i') && (is_long ? (long)number : (int)number) < 0;
            if (negative) number = is_long ? -number : -(unsigned)number;
            do *--first = (kind == 'X' ? "0123456789ABCDEF" : "0123456789abcdef")[number % base];
            while (number /= base);
        } else {
            *--first = kind == 'c' ? va_arg(arguments, int) : kind;
        }
        while (first[length]) length++;
        width -= length + negative;
        if (negative && padding == '0') put('-');
        for (; !left && width > 0; width--) put(padding);
        if (negative && padding == ' ') put('-');
        while (*first) put(*first++);
        for (; width > 0; width--) put(' ');
    }
}

/* What the library's files offer each other. */
extern int maraging_cursor;
extern uint8_t maraging_attribute;
void maraging_print(const char *text);
void maraging_write(const char *text, int length);
void maraging_listen(int line, void (*handler)(void));
char maraging_ascii(uint8_t scancode, int shifted);
int maraging_key(int waits);
int maraging_has_key(void);
char *maraging_line(char *line, int size);
long long maraging_read_integer(const char **text, int base, int most_characters);
double maraging_read_float(const char **text);
uint64_t maraging_microseconds(void);

/* Rests until `condition` holds. sti takes effect one instruction late, so no interrupt slips in before the hlt. */
#define WAIT_UNTIL(condition)                                           \
    do {                                                                \
        __asm__ volatile("cli" : : : "memory");                         \
        while (!(condition)) __asm__ volatile("sti; hlt; cli" : : : "memory"); \
        __asm__ volatile("sti" : : : "memory");                         \
    } while (0)
