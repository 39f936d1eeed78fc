//! QEMU.
pub(super) fn is_installed() -> bool {
    true
}
pub(super) fn open(config: &crate::config::Config) -> anyhow::Result<Box<dyn super::Machine>> {
    todo!()
}
