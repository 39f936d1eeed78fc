/* The PS/2 keyboard and mouse, each with a queue that its interrupt fills. */
#include "input.h"
#include "internal.h"

enum { DATA = 0x60, STATUS = 0x64, CAN_READ = 0x01, BUSY = 0x02, FROM_MOUSE = 0x20, KEYBOARD_IRQ = 1, MOUSE_IRQ = 12 };
enum { RELEASED = 0x80, LEFT_SHIFT = 0x2A, RIGHT_SHIFT = 0x36, CAPS_LOCK = 0x3A };
enum { READ_CONFIG = 0x20, WRITE_CONFIG = 0x60, ENABLE_MOUSE = 0xA8, TO_MOUSE = 0xD4, START_REPORTING = 0xF4 };

/* The indexes wrap by themselves. */
static volatile uint16_t keys[256];
static volatile uint8_t keys_in, keys_out, packets[256][3], packets_in, packets_out;

static void take_scancode(uint8_t code)
{
    static int shifted, capitals;
    if ((code & ~RELEASED) == LEFT_SHIFT || (code & ~RELEASED) == RIGHT_SHIFT) shifted = !(code & RELEASED);
    capitals ^= code == CAPS_LOCK;
    int key = code == 0x48 ? KEY_UP : code == 0x50 ? KEY_DOWN : code == 0x4B ? KEY_LEFT : code == 0x4D ? KEY_RIGHT : maraging_ascii(code, shifted);
    if (capitals && (key | 32) >= 'a' && (key | 32) <= 'z') key ^= 32;
    if (key && (uint8_t)(keys_in + 1) != keys_out) keys[keys_in++] = key;
}

static void take_mouse_byte(uint8_t byte)
{
    enum { ALWAYS_SET = 0x08 };
    static int count;
    if (count == 0 && !(byte & ALWAYS_SET)) return;
    packets[packets_in][count] = byte;
    count = (count + 1) % 3;
    if (count == 0 && (uint8_t)(packets_in + 1) != packets_out) packets_in++;
}

static void on_byte(void)
{
    uint8_t status = port_read(STATUS);
    if (status & CAN_READ) (status & FROM_MOUSE ? take_mouse_byte : take_scancode)(port_read(DATA));
}

/* A byte that came earlier has lost its interrupt, and would block all others. */
static void listen(int line)
{
    maraging_listen(line, on_byte);
    __asm__ volatile("cli");
    on_byte();
    __asm__ volatile("sti");
}

static void start_keyboard(void)
{
    static int started;
    if (!started) listen(KEYBOARD_IRQ);
    started = 1;
}

static void send(uint16_t port, uint8_t byte)
{
    while (port_read(STATUS) & BUSY) {}
    port_write(port, byte);
}

static uint8_t receive(void)
{
    while (!(port_read(STATUS) & CAN_READ)) {}
    return port_read(DATA);
}

static void start_mouse(void)
{
    enum { MOUSE_IRQ_ON = 0x02 };
    static int started;
    if (started) return;
    started = 1;
    start_keyboard();
    __asm__ volatile("cli");
    send(STATUS, ENABLE_MOUSE);
    send(STATUS, READ_CONFIG);
    uint8_t config = receive();
    send(STATUS, WRITE_CONFIG);
    send(DATA, config | MOUSE_IRQ_ON);
    send(STATUS, TO_MOUSE);
    send(DATA, START_REPORTING);
    receive();
    listen(MOUSE_IRQ);
}

PUBLIC int maraging_key(int waits)
{
    start_keyboard();
    if (waits) WAIT_UNTIL(keys_in != keys_out);
    return keys_in == keys_out ? 0 : keys[keys_out++];
}

PUBLIC char *maraging_line(char *line, int size)
{
    int length = 0;
    for (int key; (key = maraging_key(1)) != '\n';) {
        if (key == '\b' && length > 0) length--;
        else if (key >= ' ' && key <= '~' && length < size - 1) line[length++] = key;
        else continue;
        maraging_print((char[]){key, 0});
    }
    maraging_print("\n");
    if (size > 0) line[length] = 0;
    return line;
}

PUBLIC int read_key(void)
{
    return maraging_key(1);
}

PUBLIC int poll_key(void)
{
    return maraging_key(0);
}

PUBLIC int maraging_has_key(void)
{
    start_keyboard();
    return keys_in != keys_out;
}

PUBLIC char *read_line(char *line, int size)
{
    return maraging_line(line, size);
}

PUBLIC int read_mouse(int *dx, int *dy)
{
    enum { BUTTONS = 0x07, X_NEGATIVE = 0x10, Y_NEGATIVE = 0x20 };
    start_mouse();
    WAIT_UNTIL(packets_in != packets_out);
    volatile uint8_t *packet = packets[packets_out++];
    if (dx) *dx = packet[1] - (packet[0] & X_NEGATIVE ? 256 : 0);
    if (dy) *dy = (packet[0] & Y_NEGATIVE ? 256 : 0) - packet[2];
    return packet[0] & BUTTONS;
}
