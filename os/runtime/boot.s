# The boot stub: gives kernel_main the same machine whether or not GRUB loaded it.
        .file "boot.s"
        .set CODE_SELECTOR, 0x10        # GRUB's selectors
        .set DATA_SELECTOR, 0x18

        .text
        .globl _start
        .type _start, @function
_start: cli
        cld
        movl $maraging_stack_top, %esp
        xorl %ebp, %ebp                 # ends every backtrace
        subl $8, %esp                   # 16-byte alignment at the call
        pushl %ebx                      # info
        pushl %eax                      # magic

        lgdt gdt_pointer
        ljmp $CODE_SELECTOR, $1f
1:      movw $DATA_SELECTOR, %ax
        movw %ax, %ds
        movw %ax, %es
        movw %ax, %fs
        movw %ax, %gs
        movw %ax, %ss
        lidt no_idt
        fninit

        movl $0xB8000, %edi             # blank what the firmware printed
        movl $0x07200720, %eax
        movl $80 * 25 / 2, %ecx
        rep stosl
        movw $0x3D4, %dx                # and take the cursor home
        movw $0x000E, %ax
        outw %ax, %dx
        movw $0x000F, %ax
        outw %ax, %dx

        .ifdef VIDEO_WIDTH
        pushl %ebx
        pushl $VIDEO_HEIGHT
        pushl $VIDEO_WIDTH
        call maraging_start_video
        addl $12, %esp
        .endif

        call kernel_main
2:      hlt
        jmp 2b
        .size _start, . - _start

        .data
        .balign 8
gdt:    .quad 0, 0, 0x00CF9B000000FFFF, 0x00CF93000000FFFF
gdt_pointer:
        .word gdt_pointer - gdt - 1
        .long gdt
no_idt: .word 0
        .long 0

# The machine watches the guard, so an overflow is caught before it reaches the kernel's data.
        .section .stack, "aw", @nobits
        .balign 16
maraging_stack_guard:
        .skip 64 * 1024
maraging_stack_bottom:
        .skip 128 * 1024
maraging_stack_top:
