//! The `microvm` sandbox.
use anyhow::Result;
use std::{path::Path, time::Duration};
/// A throwaway VM that serves one build, and ends when dropped.
pub(super) struct MicroVm {}
impl MicroVm {
    /// The guest sees the host's programs, `readable` and `writable` under their host paths, and nothing else.
    pub(super) fn start(config: &crate::config::Config, readable: &Path, writable: &Path) -> Result<Self> {
        todo!()
    }
    /// As `process::Command::run`, in the folder `readable`, with `TMPDIR` set to `writable`.
    pub(super) fn run(&mut self, program: &Path, args: &[String], limit: Duration) -> Result<crate::process::Output> {
        todo!()
    }
}
