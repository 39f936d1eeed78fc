/* An IDT for the sixteen IRQ lines. Exceptions get no gate: a crash is explained better than a handler could. */
#include "irq.h"
#include "internal.h"

enum { MASTER = 0x20, SLAVE = 0xA0, END_OF_INTERRUPT = 0x20, CASCADE = 2, FIRST_VECTOR = 32, LINES = 16 };
enum { PIT_CHANNEL_0 = 0x40, PIT_COMMAND = 0x43, PIT_RATE_GENERATOR = 0x34, PIT_HZ = 1193182 };
enum { INTERRUPT_GATE = 0x8E00, ENTRY_SIZE = 8, LEFT_SHIFT = 0x2A, RIGHT_SHIFT = 0x36, RELEASED = 0x80 };

/* The kernel's own, and those of the library's drivers. */
static void (*handlers[LINES])(void), (*drivers[LINES])(void);
static volatile uint64_t timer_cycles;
static int timer_divisor;
static uint16_t idt[FIRST_VECTOR + LINES][sizeof(void *)]; /* a gate is as large as two pointers */

/* Each line's entry pushes its number and joins the common path, which saves the registers and the FPU. */
extern const char irq_entries[];
__asm__(".text; .balign 8; .type irq_entries, @function; irq_entries:\n"
        ".irp line, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15; .balign 8; push $\\line; jmp 1f; .endr\n"
#ifdef __x86_64__
        "1: .irp name, rbp,rax,rcx,rdx,rsi,rdi,r8,r9,r10,r11; push %\\name; .endr\n"
        "cld; sub $512, %rsp; fxsave (%rsp); mov 592(%rsp), %edi; call irq_dispatch; fxrstor (%rsp); add $512, %rsp\n"
        ".irp name, r11,r10,r9,r8,rdi,rsi,rdx,rcx,rax,rbp; pop %\\name; .endr; add $8, %rsp; iretq\n"
#else
        "1: pusha; cld; sub $108, %esp; fnsave (%esp); pushl 140(%esp); call irq_dispatch\n"
        "add $4, %esp; frstor (%esp); add $108, %esp; popa; add $4, %esp; iret\n"
#endif
        ".size irq_entries, . - irq_entries");

__attribute__((used)) static void irq_dispatch(int line)
{
    if (line == 0) timer_cycles += timer_divisor;
    if (drivers[line]) drivers[line]();
    if (handlers[line]) handlers[line]();
    if (line >= 8) port_write(SLAVE, END_OF_INTERRUPT);
    port_write(MASTER, END_OF_INTERRUPT);
}

static void start_pic(uint16_t pic, uint8_t vector, uint8_t wiring, uint8_t mask)
{
    port_write(pic, 0x11); /* three more set-up words follow */
    port_write(pic + 1, vector);
    port_write(pic + 1, wiring);
    port_write(pic + 1, 0x01); /* 8086 mode */
    port_write(pic + 1, mask);
}

static void load_idt(void)
{
    uint16_t code_selector;
    __asm__("mov %%cs, %0" : "=r"(code_selector));
    for (int line = 0; line < LINES; line++) {
        uintptr_t entry = (uintptr_t)irq_entries + line * ENTRY_SIZE;
        uint16_t *gate = idt[FIRST_VECTOR + line];
        gate[0] = entry;
        gate[1] = code_selector;
        gate[2] = INTERRUPT_GATE;
        gate[3] = entry >> 16;
    }
    struct __attribute__((packed)) { uint16_t limit; void *base; } pointer = {sizeof idt - 1, idt};
    __asm__ volatile("lidt %0" : : "m"(pointer) : "memory");
}

static void open_line(int irq)
{
    static int started;
    if (!started) {
        started = 1;
        load_idt();
        start_pic(MASTER, FIRST_VECTOR, 1 << CASCADE, (uint8_t)~(1 << CASCADE));
        start_pic(SLAVE, FIRST_VECTOR + 8, CASCADE, 0xFF);
    }
    uint16_t mask = (irq < 8 ? MASTER : SLAVE) + 1;
    port_write(mask, port_read(mask) & ~(1 << irq % 8));
    __asm__ volatile("sti" : : : "memory");
}

PUBLIC void irq_install(int irq, void (*handler)(void))
{
    handlers[irq & (LINES - 1)] = handler;
    open_line(irq);
}

PUBLIC void maraging_listen(int line, void (*handler)(void))
{
    drivers[line] = handler;
    open_line(line);
}

static void set_rate(int hz)
{
    int divisor = timer_divisor = hz < 19 ? 0xFFFF : (PIT_HZ + hz / 2) / hz;
    port_write(PIT_COMMAND, PIT_RATE_GENERATOR);
    port_write(PIT_CHANNEL_0, divisor);
    port_write(PIT_CHANNEL_0, divisor >> 8);
}

PUBLIC void timer_set_hz(int hz)
{
    set_rate(hz);
}

/* Since the first call. It keeps any rate that the kernel has set. */
PUBLIC uint64_t maraging_microseconds(void)
{
    static int started;
    if (!started++) {
        if (!timer_divisor) set_rate(100);
        open_line(0);
    }
    started = 1;
    uint64_t cycles;
    do cycles = timer_cycles;
    while (cycles != timer_cycles);
    return (cycles * 1000000 + PIT_HZ / 2) / PIT_HZ;
}

PUBLIC char maraging_ascii(uint8_t scancode, int shifted)
{
    static const char plain[] = "\0\x1B" "1234567890-=\b\tqwertyuiop[]\n\0asdfghjkl;'`\0\\zxcvbnm,./\0*\0 ";
    static const char upper[] = "\0\x1B" "!@#$%^&*()_+\b\tQWERTYUIOP{}\n\0ASDFGHJKL:\"~\0|ZXCVBNM<>?\0*\0 ";
    return scancode < sizeof plain ? (shifted ? upper : plain)[scancode] : 0;
}

PUBLIC char key_to_ascii(unsigned char scancode)
{
    static int shifted;
    int key = scancode & ~RELEASED;
    if (key == LEFT_SHIFT || key == RIGHT_SHIFT) shifted = !(scancode & RELEASED);
    return maraging_ascii(scancode, shifted);
}
