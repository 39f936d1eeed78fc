//! An observation as short text.
use super::Observation;
impl Observation {
    /// One line, as in `crashed: #DE in average at kernel.c:12`.
    pub(crate) fn headline(&self) -> String {
        todo!()
    }
    /// All the facts in few tokens, for the model.
    pub(crate) fn brief(&self) -> String {
        todo!()
    }
}
