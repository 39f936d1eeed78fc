# The boot stub for x86-64: enters long mode, and gives kernel_main the machine that boot.s gives on i386.
        .file "boot64.s"
        .set CODE_SELECTOR, 0x10
        .set DATA_SELECTOR, 0x18
        .set PRESENT_WRITABLE, 0x03
        .set LARGE_PAGE, 0x80
        .set CR4_PAE_AND_SSE, 0x620
        .set EFER, 0xC0000080
        .set EFER_LME_AND_NXE, 0x900
        .set CR0_PAGING, 0x80000000

        .text
        .code32
        .globl _start
        .type _start, @function
_start: cli
        cld
        movl %eax, %ebp                 # magic; the info stays in EBX

        movl $pdpt + PRESENT_WRITABLE, pml4
        xorl %ecx, %ecx                 # the first 4 GiB at their own addresses, in pages of 2 MiB
1:      movl %ecx, %eax
        shll $21, %eax
        orl $LARGE_PAGE + PRESENT_WRITABLE, %eax
        movl %eax, directories(, %ecx, 8)
        incl %ecx
        cmpl $4 * 512, %ecx
        jne 1b
        .irp table, 0, 1, 2, 3
        movl $directories + 4096 * \table + PRESENT_WRITABLE, pdpt + 8 * \table
        .endr

        movl $pml4, %eax
        movl %eax, %cr3
        movl $CR4_PAE_AND_SSE, %eax
        movl %eax, %cr4
        movl $EFER, %ecx
        rdmsr
        orl $EFER_LME_AND_NXE, %eax
        wrmsr
        movl %cr0, %eax
        orl $CR0_PAGING, %eax
        movl %eax, %cr0
        lgdt gdt_pointer
        ljmp $CODE_SELECTOR, $2f

        .code64
2:      movw $DATA_SELECTOR, %ax
        movw %ax, %ds
        movw %ax, %es
        movw %ax, %fs
        movw %ax, %gs
        movw %ax, %ss
        movl $maraging_stack_top, %esp
        movl %ebp, %r12d
        xorl %ebp, %ebp                 # ends every backtrace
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
        movl $VIDEO_WIDTH, %edi
        movl $VIDEO_HEIGHT, %esi
        movl %ebx, %edx
        call maraging_start_video
        .endif

        movl %r12d, %edi
        movl %ebx, %esi
        call kernel_main
3:      hlt
        jmp 3b
        .size _start, . - _start

        .data
        .balign 8
gdt:    .quad 0, 0, 0x00AF9B000000FFFF, 0x00CF93000000FFFF
gdt_pointer:
        .word gdt_pointer - gdt - 1
        .quad gdt
no_idt: .word 0
        .quad 0

        .bss
        .balign 4096
pml4:   .skip 4096
pdpt:   .skip 4096
directories:
        .skip 4 * 4096

# The machine watches the guard, so an overflow is caught before it reaches the kernel's data.
        .section .stack, "aw", @nobits
        .balign 16
maraging_stack_guard:
        .skip 64 * 1024
maraging_stack_bottom:
        .skip 128 * 1024
maraging_stack_top:
