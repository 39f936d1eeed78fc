/* COM1, set up on first use. */
#pragma once

void serial_putc(char character);
void serial_print(const char *text);
void serial_printf(const char *format, ...); /* as vga_printf */
int serial_read(void); /* the next byte, or -1 if none has come */
int serial_getc(void); /* waits for the next byte */
