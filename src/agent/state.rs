//! What the agent knows, as the sum of the changes in its journal. A live run and `resume` apply the same ones.

use std::collections::{BTreeMap, VecDeque};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::claim::Claim;
use super::history::History;
use super::prompts;
use crate::check::Step;
use crate::config::ToolSet;
use crate::error::refuse;
use crate::event::Event;
use crate::journal::{self, Entry};
use crate::lab::Observation;
use crate::llm::{Message, ToolCall, Usage};
use crate::text;
use crate::workspace::Workspace;

const MAX_TRIED: usize = 24;

/// Each source's name and the fingerprint of its text.
pub(super) type Fingerprints = BTreeMap<String, String>;
/// As `Fingerprints`, with `None` for a source that is gone.
pub(super) type Changed = BTreeMap<String, Option<String>>;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Goal {
    pub(crate) text: String,
    pub(crate) checks: Vec<Step>,
    /// The settings that were given by flag.
    pub(crate) flags: toml::Table,
}

/// A reply, as it goes into the history.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Turn {
    pub(super) text: String,
    pub(super) reasoning: String,
    /// In guided mode these are made from the reply's code, and the model never sees them.
    pub(super) calls: Vec<ToolCall>,
    /// What was wrong with the reply itself, for the model.
    pub(super) advice: String,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Change {
    Goal(Goal),
    Resumed(Goal),
    /// The history begins anew: at the start, in another mode, or compacted.
    Opened {
        mode: ToolSet,
        messages: Vec<Message>,
        summary: String,
        keep_claim: bool,
    },
    /// A later goal is put to the model.
    Posed(String),
    Told(String),
    /// Guided mode: what the screen must show, and the request for the code.
    Claimed {
        #[serde(flatten)]
        claim: Claim,
        request: String,
    },
    Replied(Turn),
    Answered {
        results: Vec<String>,
        picture: Option<Message>,
        note: String,
        failed: bool,
    },
    /// The sources that differ from the last such record.
    Sources(Changed),
}

/// What a goal has cost.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Tally {
    pub(crate) iterations: u32,
    pub(crate) usage: Usage,
    /// Before the last `resume`.
    pub(crate) earlier_seconds: f64,
}

impl Tally {
    pub(super) fn spend(&mut self, usage: Usage) {
        self.usage.prompt_tokens = self.usage.prompt_tokens.saturating_add(usage.prompt_tokens);
        self.usage.cached_tokens = self.usage.cached_tokens.saturating_add(usage.cached_tokens);
        self.usage.completion_tokens = self.usage.completion_tokens.saturating_add(usage.completion_tokens);
    }

    pub(super) fn count_reply(&mut self, usage: Usage) {
        self.iterations = self.iterations.saturating_add(1);
        self.spend(usage);
    }
}

#[derive(Default)]
pub(crate) struct State {
    pub(crate) goal: Goal,
    pub(super) goal_is_posed: bool,
    pub(super) tally: Tally,
    /// The mode that the history is written in.
    pub(super) mode: Option<ToolSet>,
    pub(super) history: History,
    /// A reply whose calls have no results yet. It joins the history together with them.
    pub(super) unanswered: Option<Turn>,
    /// The model has shown that it can call tools.
    pub(super) has_called: bool,
    /// Guided mode: what the screen must show, and whether the history holds it.
    pub(super) claim: Claim,
    pub(super) has_claimed: bool,
    /// The model's own summary at the last compaction.
    pub(super) summary: String,
    /// One line for each of the last calls.
    pub(super) tried: VecDeque<String>,
    /// Turns in a row that failed.
    pub(super) failures: u32,
    /// What the last turn was told.
    pub(super) last_answer: String,
    /// The sources as the model knows them.
    pub(super) sources: Fingerprints,
    /// Calls began after `sources` was recorded, and may have written.
    pub(super) calls_may_have_written: bool,
    /// The last one before `resume`.
    pub(super) observation: Option<Box<Observation>>,
}

impl State {
    pub(crate) fn restore(workspace: &Workspace, run: &str) -> Result<Self> {
        let mut state = Self::default();
        let mut last_time = None;
        journal::read(workspace, run, &mut |at, entry| {
            let is_new_sitting = matches!(entry, Entry::State(Change::Goal(_) | Change::Resumed(_)));
            if let Some(last) = last_time.replace(at).filter(|_| !is_new_sitting) {
                state.tally.earlier_seconds += at.duration_since(last).as_secs_f64().max(0.0);
            }
            match entry {
                Entry::State(change) => state.apply(change),
                Entry::Event(event) => match *event {
                    Event::Replied { usage, .. } => state.tally.count_reply(usage),
                    Event::Observed { observation } => state.observation = Some(observation),
                    Event::Finished(_) => last_time = None,
                    _ => {}
                },
            }
            Ok(())
        })?;
        if state.goal.text.is_empty() {
            refuse!("the journal of run {run} holds no goal. Name another run, or start one with a goal.");
        }
        Ok(state)
    }

    pub(super) fn apply(&mut self, change: Change) {
        match change {
            Change::Goal(goal) => {
                if !self.goal.text.is_empty() {
                    self.add_tried(format!(
                        "(all that was for an earlier goal: {})",
                        text::one_line(&self.goal.text, 200)
                    ));
                }
                (self.goal, self.goal_is_posed, self.tally) = (goal, false, Tally::default());
                (self.claim, self.has_claimed) = (Claim::default(), false);
                (self.failures, self.last_answer) = (0, String::new());
            }
            Change::Resumed(goal) => self.goal = goal,
            Change::Opened { mode, messages, summary, keep_claim } => {
                if self.mode != Some(mode) {
                    (self.failures, self.last_answer) = (0, String::new());
                }
                (self.mode, self.history, self.summary) = (Some(mode), History::new(messages), summary);
                self.goal_is_posed = true;
                self.has_claimed &= keep_claim && mode == ToolSet::Guided;
            }
            Change::Posed(text) => {
                self.history.ask(&text);
                self.goal_is_posed = true;
            }
            Change::Told(text) => self.history.tell(&text),
            Change::Claimed { claim, request } => {
                self.history.push_turn(claim.as_reply(), String::new(), Vec::new(), Vec::new());
                self.history.tell(&request);
                (self.claim, self.has_claimed) = (claim, true);
            }
            Change::Replied(turn) => {
                self.calls_may_have_written = !turn.calls.is_empty();
                self.unanswered = Some(turn);
            }
            Change::Answered { results, picture, note, failed } => {
                self.failures = if failed { self.failures.saturating_add(1) } else { 0 };
                self.close_turn(results, picture, note);
            }
            Change::Sources(changed) => {
                self.calls_may_have_written = false;
                for (name, fingerprint) in changed {
                    match fingerprint {
                        Some(fingerprint) => self.sources.insert(name, fingerprint),
                        None => self.sources.remove(&name),
                    };
                }
            }
        }
    }

    fn close_turn(&mut self, results: Vec<String>, picture: Option<Message>, note: String) {
        let Some(mut turn) = self.unanswered.take() else { return };
        if self.mode == Some(ToolSet::Guided) {
            turn.calls.clear();
            self.last_answer.clone_from(&note);
        } else {
            self.has_called |= !turn.calls.is_empty();
            turn.calls.iter().zip(&results).for_each(|(call, result)| self.add_tried(attempt(call, result)));
            self.last_answer = prompts::paragraphs(results.iter().chain([&note]));
        }
        self.history.push_turn(turn.text, turn.reasoning, turn.calls, results);
        if let Some(picture @ Message::Picture { .. }) = picture {
            self.history.show(picture);
        }
        self.history.tell(&note);
    }

    fn add_tried(&mut self, line: String) {
        if self.tried.len() == MAX_TRIED {
            self.tried.pop_front();
        }
        self.tried.push_back(line);
    }
}

/// As in `edit_file kernel.c (remap the PIC) -> crashed: #GP …`.
fn attempt(call: &ToolCall, result: &str) -> String {
    let values = call.arguments.as_object().into_iter().flatten().filter(|(name, _)| *name != "why");
    let subject = call.arguments["filename"].as_str().or(values.filter_map(|(_, value)| value.as_str()).next());
    let why = call.arguments["why"].as_str().map(|why| format!(" ({})", text::one_line(why, 80)));
    format!(
        "{} {}{} -> {}",
        text::one_line(&call.name, 30),
        text::one_line(subject.unwrap_or_default(), 60),
        why.unwrap_or_default(),
        text::one_line(result, 120)
    )
}
