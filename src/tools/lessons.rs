//! Memory as the tools use it: `remember`, recall for a goal or a fault, and fixes that worked.

use std::collections::BTreeMap;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;

use super::catalog::Tool;
use super::clearance::diff_all;
use super::{ToolResult, Toolbox};
use crate::config::Feedback;
use crate::error::{refusal, refuse};
use crate::memory::{Memory, ModelScope};
use crate::text;
use crate::verify::{Observation, Step};

/// A model's own word is worth less than a fix that was seen to work.
const STATED_CONFIDENCE: f64 = 0.6;
const FIX_CONFIDENCE: f64 = 0.7;
/// A larger change is a rewrite, and says nothing about the fault.
const MAX_FIX_LINES: usize = 8;
const FIX_PART_CHARACTERS: usize = 200;

/// Keep a fact for later runs.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Remember {
    fact: String,
    scope: Option<Scope>,
    confidence: Option<f64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Scope {
    Project,
    Session,
}

impl Tool for Remember {
    fn run(self, toolbox: &mut Toolbox) -> Result<ToolResult> {
        let Some(memory) = &toolbox.lessons.memory else { refuse!("the memory could not be opened") };
        let scope = match self.scope {
            Some(Scope::Session) => ModelScope::Session,
            Some(Scope::Project) | None => ModelScope::Project,
        };
        let stored = memory.remember(&self.fact, scope, self.confidence.unwrap_or(STATED_CONFIDENCE));
        stored.map_err(|error| refusal!("{error:#}"))?;
        Ok(ToolResult::plain("Remembered."))
    }
}

#[derive(Default)]
pub(super) struct Lessons {
    memory: Option<Memory>,
    /// The last diagnosis that facts were recalled for.
    recalled_for: String,
    fault: Option<Fault>,
    /// The guest has had input since it booted.
    driven: bool,
}

/// A diagnosis that awaits its fix.
struct Fault {
    diagnosis: String,
    sources: BTreeMap<String, String>,
    /// It showed only after input, so a quiet boot does not prove it gone.
    driven: bool,
}

impl Lessons {
    pub(super) fn booted(&mut self) {
        self.driven = false;
    }
}

impl Toolbox {
    pub(super) fn open_memory(&mut self) -> Result<()> {
        let memory = self.optional("memory", Memory::open(&self.workspace, &self.config, &self.task.run))?;
        self.lessons = Lessons { memory, ..Lessons::default() };
        Ok(())
    }

    /// Remembered facts for the goal, within the budget. Empty if there are none.
    pub(crate) fn recall_for_goal(&self) -> String {
        self.recall(&self.task.goal).unwrap_or_default()
    }

    /// What is remembered about a new diagnosis, to follow its text.
    pub(super) fn recall_for_fault(&mut self, observation: &Observation) -> Result<String> {
        if observation.diagnosis.is_empty() || observation.diagnosis == self.lessons.recalled_for {
            return Ok(String::new());
        }
        self.lessons.recalled_for.clone_from(&observation.diagnosis);
        let facts = self.recall(&observation.diagnosis)?;
        Ok(if facts.is_empty() { facts } else { format!("\nRemembered:\n{facts}") })
    }

    fn recall(&self, about: &str) -> Result<String> {
        let Some(memory) = &self.lessons.memory else { return Ok(String::new()) };
        let facts = self.optional("remembered facts", memory.recall(about))?.unwrap_or_default();
        Ok(facts.iter().map(|fact| format!("- {fact}")).collect::<Vec<_>>().join("\n"))
    }

    /// Notes a diagnosis, and remembers it with the small change that makes it go away.
    pub(super) fn learn_from(&mut self, observation: &Observation, steps: &[Step]) -> Result<()> {
        // A remembered diagnosis would reach a model that is meant to have none.
        if self.config.feedback == Feedback::Screenshots || observation.screen.is_none() {
            return Ok(());
        }
        self.lessons.driven |= steps.iter().any(super::finish::moves_the_guest_on);
        let driven = self.lessons.driven;
        if !observation.diagnosis.is_empty() {
            let sources = self.workspace.sources()?.texts;
            self.lessons.fault = Some(Fault { diagnosis: observation.diagnosis.clone(), sources, driven });
        } else if observation.passed()
            && let Some(fault) = self.lessons.fault.take_if(|fault| driven || !fault.driven)
            && let Some(fix) = small_change(&diff_all(&fault.sources, &self.workspace.sources()?.texts))
            && let Some(memory) = &self.lessons.memory
        {
            let fact = format!("{} Fixed by: {fix}", text::one_line(&fault.diagnosis, FIX_PART_CHARACTERS));
            self.optional("remembering a fix", memory.remember(&fact, ModelScope::Project, FIX_CONFIDENCE))?;
        }
        Ok(())
    }
}

/// The changed lines of a diff in one line, if there are few.
fn small_change(diff: &str) -> Option<String> {
    let is_change =
        |line: &&str| line.starts_with(['+', '-']) && !line.starts_with("+++ ") && !line.starts_with("--- ");
    let lines: Vec<&str> = diff.lines().filter(is_change).collect();
    (1..=MAX_FIX_LINES).contains(&lines.len()).then(|| text::one_line(&lines.join(" "), FIX_PART_CHARACTERS))
}
