/* Hardware interrupts without the set-up, for kernels that load no IDT of their own. */
#pragma once

void irq_install(int irq, void (*handler)(void)); /* a plain C function; loads an IDT, remaps and unmasks the PIC, sends each EOI, runs sti */
void timer_set_hz(int hz); /* the rate of IRQ 0, from 19 up */
char key_to_ascii(unsigned char scancode); /* US layout, follows Shift; 0 for releases and other keys */
