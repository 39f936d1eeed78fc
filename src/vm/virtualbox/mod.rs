//! The VirtualBox back end.
use crate::config::Config;
pub(super) fn is_installed() -> bool {
    false
}
pub(super) fn has_vm(config: &Config) -> bool {
    todo!()
}
pub(super) fn open(
    workspace: &crate::workspace::Workspace,
    config: &Config,
) -> anyhow::Result<Box<dyn super::Machine>> {
    todo!()
}
