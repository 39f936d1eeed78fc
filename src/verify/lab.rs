//! Builds, boots, drives and observes.
use super::*;
use crate::{config::Config, workspace::Workspace};
use anyhow::Result;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Patience {
    /// Pauses an animation early, so that a game is not over before the first move.
    Glance,
    /// Watches for some seconds of guest time, so that a late crash is seen.
    Thorough,
}

pub(crate) struct Trial<'a> {
    /// `Direct` becomes `Iso` when the kernel or the machine needs GRUB.
    pub(crate) boot: Boot,
    pub(crate) steps: &'a [Step],
    pub(crate) patience: Patience,
}

pub(crate) struct Lab {}

impl Lab {
    /// Finds the tools and the machine, and starts nothing.
    pub(crate) fn new(workspace: &Workspace, config: &Config) -> Result<Self> {
        todo!()
    }
    /// For people, as in `QEMU`.
    pub(crate) fn machine_name(&self) -> String {
        todo!()
    }
    /// Gets a machine ready without waiting for it. Call it before a wait for the model.
    pub(crate) fn warm_up(&mut self) -> Result<()> {
        todo!()
    }
    /// Chooses the files that later builds take.
    pub(crate) fn select(&mut self, selection: Selection) {
        todo!()
    }
    /// Builds `os/kernel.bin` and `os/os.iso` without booting. It failed if a diagnostic is an error.
    pub(crate) fn compile(&mut self) -> Result<Vec<observation::Diagnostic>> {
        todo!()
    }
    /// Builds what `os/` holds now, boots it afresh, runs the steps and observes. The guest stays, paused.
    pub(crate) fn run(&mut self, trial: &Trial<'_>) -> Result<Observation> {
        todo!()
    }
    /// Whether there is a guest, and it runs what `os/` holds now.
    pub(crate) fn is_current(&self) -> Result<bool> {
        todo!()
    }
    /// Runs more steps on the guest, then observes; no steps is just a look, in which no guest time passes.
    /// After a final input step the guest settles; after a final `wait_ms` it does not.
    /// A guest that is missing or not current is booted first.
    pub(crate) fn drive(&mut self, steps: &[Step]) -> Result<Observation> {
        todo!()
    }
    /// `registers`, `gdt`, `idt`, `pic`, `paging`, `stack`, `nic`, a global's name, or an address such as `0xB8000`.
    pub(crate) fn inspect(&mut self, what: &str, bytes: Option<usize>) -> Result<String> {
        todo!()
    }
    /// Ends the guest.
    pub(crate) fn stop(&mut self) -> Result<()> {
        todo!()
    }
}
