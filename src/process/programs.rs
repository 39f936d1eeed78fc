//! The programs that build and boot a kernel. The build, `doctor` and the audit all go by this one list.

use std::path::PathBuf;

use anyhow::{Result, anyhow};

pub(crate) struct Program {
    /// In order of preference. The last is the usual one.
    names: &'static [&'static str],
    /// Debian's.
    pub(crate) packages: &'static str,
}

pub(crate) const GCC: Program = Program::new(&["i686-elf-gcc", "i686-linux-gnu-gcc", "gcc"], "gcc-multilib");
pub(crate) const ASSEMBLER: Program = Program::new(&["i686-elf-as", "i686-linux-gnu-as", "as"], "binutils");
pub(crate) const LINKER: Program = Program::new(&["i686-elf-ld", "i686-linux-gnu-ld", "ld"], "binutils");
pub(crate) const NASM: Program = Program::new(&["nasm"], "nasm");
pub(crate) const MKRESCUE: Program = Program::new(&["grub2-mkrescue", "grub-mkrescue"], "grub-common grub-pc-bin");
pub(crate) const XORRISO: Program = Program::new(&["xorriso"], "xorriso");
pub(crate) const QEMU: Program = Program::new(&["qemu-system-i386"], "qemu-system-x86");
/// Runs the compiler's microvm.
pub(crate) const QEMU_64: Program = Program::new(&["qemu-system-x86_64"], "qemu-system-x86");
pub(crate) const VBOXMANAGE: Program = Program::new(&["VBoxManage"], "virtualbox");

pub(crate) const ALL: [Program; 9] = [GCC, ASSEMBLER, LINKER, NASM, MKRESCUE, XORRISO, QEMU, QEMU_64, VBOXMANAGE];

impl Program {
    const fn new(names: &'static [&'static str], packages: &'static str) -> Self {
        Self { names, packages }
    }

    pub(crate) const fn usual_name(&self) -> &'static str {
        self.names[self.names.len() - 1]
    }

    /// The name that it is installed under.
    pub(crate) fn name(&self) -> Option<&'static str> {
        self.names.iter().copied().find(|name| which::which(name).is_ok())
    }

    pub(crate) fn find(&self) -> Result<PathBuf> {
        find(self.name().unwrap_or(self.usual_name()), self.packages)
    }
}

/// Finds a program on PATH, without resolving links: VBoxManage acts on its own name.
pub(crate) fn find(name: &str, debian_packages: &str) -> Result<PathBuf> {
    which::which(name)
        .map_err(|_| anyhow!("{name} is not installed. On Debian or Ubuntu: sudo apt-get install {debian_packages}"))
}
