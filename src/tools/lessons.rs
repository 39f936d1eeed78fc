//! Memory as the tools use it: `remember`, recall for a goal or a fault, and fixes that worked.

use std::cell::Cell;
use std::collections::BTreeMap;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;

use super::catalog::Tool;
use super::clearance::diff_all;
use super::{ToolResult, Toolbox};
use crate::check::Step;
use crate::config::Feedback;
use crate::error::{refusal, refuse};
use crate::lab::Observation;
use crate::memory::{MAX_FACT_CHARS, Memory, ModelScope};
use crate::text;

/// A model's own word is worth less than a fix that was seen to work.
const STATED_CONFIDENCE: f64 = 0.6;
const FIX_CONFIDENCE: f64 = 0.7;
/// A larger change is a rewrite, and says nothing about the fault.
const MAX_FIX_LINES: usize = 8;
const FIXED_BY: &str = " Fixed by: ";
const FIX_PART_CHARACTERS: usize = (MAX_FACT_CHARS - FIXED_BY.len()) / 2;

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
    failed: Cell<bool>,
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
        self.recall(|memory| memory.recall_for_goal(&self.task.goal)).unwrap_or_default()
    }

    /// What is remembered about a new diagnosis, to follow its text.
    pub(super) fn recall_for_fault(&mut self, observation: &Observation) -> Result<String> {
        if observation.diagnosis.is_empty() || observation.diagnosis == self.lessons.recalled_for {
            return Ok(String::new());
        }
        self.lessons.recalled_for.clone_from(&observation.diagnosis);
        let facts = self.recall(|memory| memory.recall(&observation.diagnosis))?;
        Ok(if facts.is_empty() { facts } else { format!("\nRemembered:\n{facts}") })
    }

    fn recall(&self, query: impl FnOnce(&Memory) -> Result<Vec<String>>) -> Result<String> {
        let facts = self.with_memory(query)?.unwrap_or_default();
        Ok(facts.iter().map(|fact| format!("- {fact}")).collect::<Vec<_>>().join("\n"))
    }

    /// A memory that fails is reported once, and then left alone for the rest of the goal.
    fn with_memory<T>(&self, action: impl FnOnce(&Memory) -> Result<T>) -> Result<Option<T>> {
        let Some(memory) = self.lessons.memory.as_ref().filter(|_| !self.lessons.failed.get()) else { return Ok(None) };
        let outcome = self.optional("memory", action(memory))?;
        self.lessons.failed.set(outcome.is_none());
        Ok(outcome)
    }

    /// Notes a diagnosis, and remembers it with the small change that makes it go away.
    pub(super) fn learn_from(&mut self, observation: &Observation, steps: &[Step]) -> Result<()> {
        // A remembered diagnosis would reach a model that is meant to have none.
        if self.config.feedback == Feedback::Screenshots || observation.screen.is_none() {
            return Ok(());
        }
        self.lessons.driven |= steps.iter().any(Step::moves_the_guest_on);
        let driven = self.lessons.driven;
        if !observation.diagnosis.is_empty() {
            let sources = self
                .workspace
                .sources()?
                .texts()
                .map(|(name, text)| (name.to_owned(), text.to_owned()))
                .collect::<BTreeMap<_, _>>();
            self.lessons.fault = Some(Fault { diagnosis: observation.diagnosis.clone(), sources, driven });
        } else if observation.passed()
            && let Some(fault) = self.lessons.fault.take_if(|fault| driven || !fault.driven)
            && let Some(fix) = small_change(&diff_all(
                &fault.sources,
                &self
                    .workspace
                    .sources()?
                    .texts()
                    .map(|(name, text)| (name.to_owned(), text.to_owned()))
                    .collect::<BTreeMap<_, _>>(),
            ))
        {
            let fact = format!("{}{FIXED_BY}{fix}", text::one_line(&fault.diagnosis, FIX_PART_CHARACTERS));
            self.with_memory(|memory| memory.remember(&fact, ModelScope::Project, FIX_CONFIDENCE))?;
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
