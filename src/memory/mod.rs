//! Facts that outlive a run.
use anyhow::Result;
/// Where the model may put a fact. Only the user makes one global.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ModelScope {
    Session,
    Project,
}
pub(crate) struct Memory {}
impl Memory {
    /// Creates no file until a fact is added.
    pub(crate) fn open(
        workspace: &crate::workspace::Workspace,
        config: &crate::config::Config,
        run: &str,
    ) -> Result<Self> {
        todo!()
    }
    /// A bad fact is a `Refusal`. Adding one twice keeps one.
    pub(crate) fn remember(&self, fact: &str, scope: ModelScope, confidence: f64) -> Result<()> {
        todo!()
    }
    /// The facts that bear on `about`, best first, within the token budget.
    pub(crate) fn recall(&self, about: &str) -> Result<Vec<String>> {
        todo!()
    }
}
