/* A flat kernel at 1 MiB, the Multiboot header first and the stack last. */
ENTRY(_start)

SECTIONS {
    . = 1M;
    PROVIDE(kernel_start = .);
    .text : { KEEP(*(.multiboot*)) *(.text .text.*) }
    .rodata ALIGN(4K) : { *(.rodata .rodata.*) }
    .data ALIGN(4K) : { *(.data .data.*) }
    .bss ALIGN(4K) : { *(COMMON) *(.bss .bss.*) }
    .stack ALIGN(4K) : { *(.stack) }
    PROVIDE(kernel_end = .);
    PROVIDE(_end = .);
    PROVIDE(end = .);
    /DISCARD/ : { *(.comment) *(.eh_frame) *(.note*) }
}
