//! Build.
mod microvm;
use serde::{Deserialize, Serialize};
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Severity {
    Error,
    Warning,
}
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Diagnostic {
    pub(crate) severity: Severity,
    pub(crate) file: Option<String>,
    pub(crate) line: Option<u32>,
    pub(crate) message: String,
    pub(crate) source: Option<String>,
}
impl std::fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        todo!()
    }
}
/// Which sources make the kernel.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Selection {
    /// `kernel.c`, or the one file that defines `kernel_main`, and whatever it needs.
    #[default]
    Auto,
    /// As `Auto`, starting from this file.
    Main(String),
    /// These C files, and the user's assembly and linker script.
    Files(Vec<String>),
}
/// Whether C text defines `kernel_main`.
pub(crate) fn defines_kernel_main(source: &str) -> bool {
    todo!()
}
