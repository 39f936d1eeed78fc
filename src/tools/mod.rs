//! The model's tools: what is offered, and how one reply's calls are run.

mod arguments;
mod bookmark;
mod catalog;
mod classic;
mod clearance;
mod edit;
mod feedback;
mod finish;
mod lessons;
mod machine;
mod reading;
mod reasoning;
mod steps;
mod trials;
mod writing;

use std::sync::Arc;

use anyhow::Result;

use crate::check::Step;
use crate::config::{Config, ToolSet};
use crate::error::{Refusal, refuse};
use crate::event::{Event, Events, Proof};
use crate::lab::{Lab, Observation};
use crate::llm::{Client, ToolCall, ToolSchema};
use crate::vision::Vision;
use crate::workspace::checkpoints::Checkpoints;
use crate::workspace::{Selection, Workspace};
use crate::{cancel, text};
use bookmark::Bookmark;
use catalog::Effect;
use clearance::Clearance;
use lessons::Lessons;

/// About 3,000 tokens: a kernel of 300 lines.
const DEFAULT_RESULT_CHARACTERS: usize = 12_000;

#[derive(Clone, Debug, Default)]
pub(crate) struct Task {
    pub(crate) run: String,
    pub(crate) goal: String,
    pub(crate) checks: Vec<Step>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct ToolResult {
    pub(crate) text: String,
    /// The call was refused, or its build or proof failed.
    pub(crate) failed: bool,
    /// A screenshot's path and bytes, for a model that can see.
    pub(crate) picture: Option<(String, Arc<[u8]>)>,
}

impl ToolResult {
    fn plain(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    fn followed_by(self, next: Self) -> Self {
        Self {
            text: format!("{}\n{}", self.text, next.text).trim().to_owned(),
            failed: self.failed || next.failed,
            picture: next.picture.or(self.picture),
        }
    }
}

/// A granted `finish`.
#[derive(Clone, Debug)]
pub(crate) struct Verdict {
    pub(crate) proof: Proof,
    pub(crate) reason: String,
    pub(crate) answer: String,
    pub(crate) screenshot: Option<String>,
}

/// What is known about the reply whose calls are running.
#[derive(Default)]
struct Turn {
    /// The sources changed, and the model has not been told how they run.
    untried: bool,
    /// A call that should have changed the sources did not.
    change_failed: bool,
}

pub(crate) struct Toolbox {
    workspace: Workspace,
    config: Config,
    events: Events,
    lab: Lab,
    vision: Vision,
    clearance: Clearance,
    checkpoints: Checkpoints,
    lessons: Lessons,
    bookmark: Bookmark,
    task: Task,
    turn: Turn,
    selection: Selection,
    result_characters: usize,
    /// The screen text that the model was last given.
    told_screen: String,
    observation: Option<Observation>,
    verdict: Option<Verdict>,
}

impl Toolbox {
    /// `model` is the main model, which may judge pictures; `mcp` has none. Connects to `vision_url` itself.
    pub(crate) fn new(workspace: &Workspace, config: &Config, events: &Events, model: Option<&Client>) -> Result<Self> {
        Ok(Self {
            workspace: workspace.clone(),
            config: config.clone(),
            events: events.clone(),
            lab: Lab::new(workspace, config)?,
            vision: Vision::new(config, events, model)?,
            clearance: Clearance::new(workspace, config, events)?,
            checkpoints: Checkpoints::open(workspace)?,
            lessons: Lessons::default(),
            bookmark: Bookmark::default(),
            task: Task::default(),
            turn: Turn::default(),
            selection: Selection::Auto,
            result_characters: DEFAULT_RESULT_CHARACTERS,
            told_screen: String::new(),
            observation: None,
            verdict: None,
        })
    }

    pub(crate) fn machine_name(&self) -> String {
        self.lab.machine_name()
    }

    /// Starts on a goal: forgets the last verdict, consults the audit cache and warms a machine up.
    pub(crate) fn begin(&mut self, task: Task) -> Result<()> {
        self.verdict = None;
        self.clearance.begin()?;
        self.bookmark = Bookmark::open(&self.workspace, &task.run)?;
        self.task = task;
        self.open_memory()?;
        self.recover_selection()?;
        self.lab.warm_up()
    }

    /// Classic for `ToolSet::Classic`, else lean.
    pub(crate) fn schemas(&self) -> Vec<ToolSchema> {
        catalog::offered(self.config.tools).iter().map(catalog::Entry::schema).collect()
    }

    /// Runs one reply's calls in order, with one build and boot after the last write. One result for each call.
    /// An `Err` ends the run.
    pub(crate) fn call_all(&mut self, calls: &[ToolCall]) -> Result<Vec<ToolResult>> {
        self.verdict = None;
        self.turn = Turn::default();
        let mut results = Vec::new();
        let mut last_change = None;
        for (index, call) in calls.iter().enumerate() {
            cancel::check()?;
            let entry = catalog::find(self.config.tools, call);
            // An unknown tool may have been meant as a write.
            let changes = entry.as_ref().map_or(true, |entry| entry.effect == Effect::Changes);
            let outcome = entry.and_then(|entry| self.call(entry, call));
            self.turn.change_failed |= changes && outcome.is_err();
            if changes && outcome.is_ok() {
                self.turn.untried = true;
                last_change = Some(index);
            }
            results.push(self.result_or_refusal(&call.name, outcome)?);
        }
        if let Some(index) = last_change {
            let outcome = self.try_changes();
            let tried = self.result_or_refusal(&calls[index].name, outcome)?;
            results[index] = std::mem::take(&mut results[index]).followed_by(tried);
        }
        if self.verdict.is_none() {
            self.lab.warm_up()?;
        }
        for result in &mut results {
            result.text = text::printable(&text::clip(&result.text, self.result_characters));
        }
        Ok(results)
    }

    fn call(&mut self, entry: &catalog::Entry, call: &ToolCall) -> Result<ToolResult> {
        if self.verdict.is_some() {
            refuse!("not run, because the goal is already proved");
        }
        if let Some(problem) = &call.problem {
            refuse!("not run: {problem}");
        }
        self.events.emit(entry.action(&call.arguments))?;
        if self.config.tools == ToolSet::Classic && entry.effect != Effect::Reads && !self.bookmark.has_thought() {
            refuse!("not run: call `thinking` before your first action, then repeat this call");
        }
        if self.config.freeze_sources && entry.effect == Effect::Changes {
            refuse!("the sources are frozen for this goal; reach it by giving the kernel input");
        }
        entry.run(self, &call.arguments)
    }

    /// A refusal becomes a result for the model. Any other error ends the run.
    fn result_or_refusal(&self, tool: &str, outcome: Result<ToolResult>) -> Result<ToolResult> {
        match outcome {
            Err(error) if error.is::<Refusal>() => self.refusal(tool, &format!("{error:#}")),
            outcome => outcome,
        }
    }

    fn refusal(&self, tool: &str, reason: &str) -> Result<ToolResult> {
        let tool = text::one_line(tool, 40);
        let text = format!("{tool}: {reason}");
        self.events.emit(Event::Refused { tool, reason: reason.to_owned() })?;
        Ok(ToolResult { text, failed: true, picture: None })
    }

    /// For a help that the run can do without: its failure is a warning. Ctrl-C still ends the run.
    fn optional<T>(&self, what: &str, outcome: Result<T>) -> Result<Option<T>> {
        match outcome {
            Ok(value) => Ok(Some(value)),
            Err(error) => {
                cancel::check()?;
                self.events.warn(format!("going on without {what}: {error:#}"))?;
                Ok(None)
            }
        }
    }

    pub(crate) fn verdict(&self) -> Option<&Verdict> {
        self.verdict.as_ref()
    }

    pub(crate) fn last_observation(&self) -> Option<&Observation> {
        self.observation.as_ref()
    }

    /// The last checkpoint of this run that built and ran soundly; the `restore` tool takes its number.
    pub(crate) fn last_good_checkpoint(&self) -> Option<u32> {
        self.bookmark.last_good().filter(|_| !self.config.freeze_sources)
    }

    /// The server refused a picture: describe them in words from now on.
    pub(crate) fn stop_sending_pictures(&mut self) {
        self.vision.stop_sending_pictures();
    }

    /// The most characters in one result, so that a turn fits a small context.
    pub(crate) fn limit_results(&mut self, characters: usize) {
        self.result_characters = characters;
    }

    /// Ends the guest.
    pub(crate) fn stop(&mut self) -> Result<()> {
        self.lab.stop()
    }
}
