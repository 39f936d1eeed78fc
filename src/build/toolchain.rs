//! Finds a compiler, assembler and linker for i386.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::process::programs::{self, Missing};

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
        // The host's compiler keeps its 32-bit library in a subfolder, beside the headers.
        let headers_near = |library: &str| {
            let mut folders = Path::new(library).ancestors().skip(1).take(2).map(|folder| folder.join("include"));
            folders.find(|folder| folder.is_dir())
        };
        let found = programs::libgcc(&gcc).and_then(|library| Some((headers_near(&library)?, library)));
        let lack = format!("{} has no libgcc for i386", gcc.display());
        let (headers, libgcc) = found.ok_or(Missing { lack, packages: programs::GCC.packages })?;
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
