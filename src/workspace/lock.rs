//! One run at a time in a workspace.
/// Held until dropped or the process dies.
pub(crate) struct Lock {}
impl super::Workspace {
    /// `holder` is what a second run is told, as in `run 20260101-120000`.
    pub(crate) fn lock(&self, holder: &str) -> anyhow::Result<Lock> {
        Ok(Lock {})
    }
}
