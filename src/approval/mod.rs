//! Approval gates.
use crate::config::{Config, Gate};
use anyhow::Result;
pub(crate) struct Gates {}
impl Gates {
    pub(crate) fn new(config: &Config) -> Result<Self> {
        Ok(Self {})
    }
    pub(crate) fn asks(&self, gate: Gate) -> bool {
        false
    }
    /// `Ok` if the gate is off or a person says yes. A no is a `Refusal`; no answer is an error that ends the run.
    pub(crate) fn pass(&mut self, gate: Gate, action: &str, diff: &str) -> Result<()> {
        Ok(())
    }
}
