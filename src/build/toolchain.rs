//! Finds a compiler, assembler and linker for i386.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail};

use crate::process::{Command, programs};

pub(super) struct Toolchain {
    pub(super) gcc: PathBuf,
    pub(super) assembler: PathBuf,
    pub(super) linker: PathBuf,
    pub(super) libgcc: String,
    /// The folder of the freestanding headers.
    pub(super) headers: String,
}

impl Toolchain {
    pub(super) fn find() -> Result<Self> {
        let gcc = programs::GCC.find()?;
        let is_cross_compiler = !gcc.ends_with(programs::GCC.usual_name());
        let answer = Command::new(&gcc).args(["-m32", "-print-libgcc-file-name"]).run(Duration::from_secs(180))?;
        let libgcc = answer.stdout.trim().to_owned();
        // The host's compiler keeps its 32-bit library in a subfolder, beside the headers.
        let headers = Path::new(&libgcc)
            .ancestors()
            .skip(1)
            .take(2)
            .map(|folder| folder.join("include"))
            .find(|folder| folder.is_dir());
        let is_32_bit = is_cross_compiler || cfg!(target_arch = "x86") || libgcc.contains("/32/");
        let Some(headers) = headers.filter(|_| is_32_bit) else {
            bail!(
                "{} has no libgcc for i386. On Debian or Ubuntu: sudo apt-get install gcc-multilib (gcc-i686-linux-gnu on other processors)",
                gcc.display()
            );
        };
        Ok(Self {
            gcc,
            assembler: programs::ASSEMBLER.find()?,
            linker: programs::LINKER.find()?,
            libgcc,
            headers: headers.display().to_string(),
        })
    }
}

/// Changes when the program is upgraded, so that its cached output is not used again.
pub(super) fn identity(program: &Path) -> String {
    let changed = program.metadata().map(|found| (found.len(), found.mtime())).unwrap_or_default();
    format!("{} {changed:?}", program.display())
}
