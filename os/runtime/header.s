# The Multiboot header, left out when the kernel brings its own.
        .file "header.s"
        .set MAGIC, 0x1BADB002
        .set FLAGS, 3                   # page-aligned modules, and a memory map

        .section .multiboot, "a"
        .balign 4
        .long MAGIC, FLAGS, -(MAGIC + FLAGS)
