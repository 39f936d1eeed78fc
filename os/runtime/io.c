/* Port I/O. */
#include "io.h"
#include "internal.h"

PUBLIC uint8_t inb(uint16_t port)
{
    return port_read(port);
}

PUBLIC uint16_t inw(uint16_t port)
{
    uint16_t value;
    __asm__ volatile("inw %1, %0" : "=a"(value) : "d"(port));
    return value;
}

PUBLIC uint32_t inl(uint16_t port)
{
    uint32_t value;
    __asm__ volatile("inl %1, %0" : "=a"(value) : "d"(port));
    return value;
}

PUBLIC void outb(uint16_t port, uint8_t value)
{
    port_write(port, value);
}

PUBLIC void outw(uint16_t port, uint16_t value)
{
    port_write16(port, value);
}

PUBLIC void outl(uint16_t port, uint32_t value)
{
    __asm__ volatile("outl %0, %1" : : "a"(value), "d"(port));
}
