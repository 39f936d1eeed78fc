# The tools that build and boot a kernel. Needs apt.sh.
# shellcheck shell=bash

host_is_x86() {
    [[ $(uname -m) == x86_64 || $(uname -m) == i?86 ]]
}

# The same search as the program's.
have_i386_compiler() {
    have i686-elf-gcc || have i686-linux-gnu-gcc || gcc_has_32_bit_libgcc
}

# Without multilib, gcc -m32 names its 64-bit libgcc instead of failing.
gcc_has_32_bit_libgcc() {
    local libgcc
    host_is_x86 && libgcc=$(gcc -m32 -print-libgcc-file-name 2>/dev/null) && [[ -f $libgcc ]] &&
        [[ $(uname -m) != x86_64 || $libgcc != "$(gcc -print-libgcc-file-name)" ]]
}

have_grub_bios_modules() {
    local prefix
    for prefix in /usr /usr/local; do
        [[ -d $prefix/lib/grub/i386-pc || -d $prefix/share/grub2/i386-pc ]] && return 0
    done
    have i686-elf-grub-mkrescue # carries its own
}

want_kernel_tools() {
    if ! have_i386_compiler; then
        if host_is_x86; then want gcc gcc-multilib; else want gcc-i686-linux-gnu; fi
    fi
    want_command ld binutils
    want_command nasm
    want_command xorriso
    want_command mformat mtools # grub-mkrescue calls it wherever GRUB's EFI files are installed
    want_command qemu-system-i386 qemu-system-x86
    # These two hold only tools and modules. It is grub-pc that would install a boot loader.
    have grub-mkrescue || have grub2-mkrescue || have i686-elf-grub-mkrescue || want grub-common
    if ! have_grub_bios_modules; then
        host_is_x86 || die "GRUB's BIOS modules are missing, and are packaged for x86 hosts only." \
            "Unpack the amd64 grub-pc-bin of your GRUB's version with dpkg-deb -x," \
            "copy its i386-pc folder into /usr/lib/grub, then run this again."
        want grub-pc-bin
    fi
}
