//! The model's tools.
use crate::config::{Config, ToolSet};
use crate::event::{Events, Proof};
use crate::llm::{Client, ToolCall, ToolSchema};
use crate::verify::{Observation, Step};
use crate::workspace::Workspace;
use anyhow::Result;

#[derive(Clone, Debug, Default)]
pub(crate) struct Task {
    pub(crate) run: String,
    pub(crate) goal: String,
    pub(crate) checks: Vec<Step>,
}

#[derive(Clone, Debug)]
pub(crate) struct ToolResult {
    pub(crate) text: String,
    /// The call was refused, or its build or proof failed.
    pub(crate) failed: bool,
    /// A screenshot's path and bytes, for a model that can see.
    pub(crate) picture: Option<(String, std::sync::Arc<[u8]>)>,
}

/// A granted `finish`.
#[derive(Clone, Debug)]
pub(crate) struct Verdict {
    pub(crate) proof: Proof,
    pub(crate) reason: String,
    pub(crate) answer: String,
    pub(crate) screenshot: Option<String>,
}

pub(crate) struct Toolbox {}
impl Toolbox {
    /// `model` is the main model, which may judge pictures; `mcp` has none. Connects to `vision_url` itself.
    pub(crate) fn new(workspace: &Workspace, config: &Config, events: &Events, model: Option<&Client>) -> Result<Self> {
        todo!()
    }
    pub(crate) fn machine_name(&self) -> String {
        todo!()
    }
    /// Starts on a goal: forgets the last verdict, consults the audit cache and warms a machine up.
    pub(crate) fn begin(&mut self, task: Task) -> Result<()> {
        todo!()
    }
    /// Classic for `ToolSet::Classic`, else lean.
    pub(crate) fn schemas(&self) -> Vec<ToolSchema> {
        todo!()
    }
    /// Runs one reply's calls in order, with one build and boot after the last write. One result for each call.
    /// Safe to repeat after a crash half way. An `Err` ends the run.
    pub(crate) fn call_all(&mut self, calls: &[ToolCall]) -> Result<Vec<ToolResult>> {
        todo!()
    }
    pub(crate) fn verdict(&self) -> Option<&Verdict> {
        todo!()
    }
    pub(crate) fn last_observation(&self) -> Option<&Observation> {
        todo!()
    }
    /// The last checkpoint of this run that built and ran soundly; the `restore` tool takes its number.
    pub(crate) fn last_good_checkpoint(&self) -> Option<u32> {
        todo!()
    }
    /// Remembered facts for the goal, within the budget. Empty if there are none.
    pub(crate) fn recall_for_goal(&self) -> String {
        todo!()
    }
    /// The server refused a picture: describe them in words from now on.
    pub(crate) fn stop_sending_pictures(&mut self) {
        todo!()
    }
    /// The most characters in one result, so that a turn fits a small context.
    pub(crate) fn limit_results(&mut self, characters: usize) {
        todo!()
    }
    /// Ends the guest.
    pub(crate) fn stop(&mut self) -> Result<()> {
        todo!()
    }
}
