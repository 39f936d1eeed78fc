//! The loop: ask the model, run its calls, tell it what happened, until the goal is proved.

mod ask;
mod budget;
mod calling;
mod claim;
mod code_block;
mod compact;
mod edits;
mod guided;
mod history;
pub(crate) mod prompts;
mod stall;
mod state;

use anyhow::Result;

use crate::cancel;
use crate::check::Step;
use crate::config::{Config, ToolSet};
use crate::error::refuse;
use crate::event::{Event, Events};
use crate::journal::Journal;
use crate::lab::Observation;
use crate::llm::{Client, Message, ToolSchema};
use crate::tools::{Task, ToolResult, Toolbox, Verdict};
use crate::workspace::Workspace;
use budget::Budget;
use stall::{Stall, Stalls};
use state::{Change, Turn};

pub(crate) use state::{Goal, State, Tally};

pub(crate) enum Ending {
    Proved(Verdict),
    /// With the reason.
    GaveUp(String),
}

pub(crate) struct Agent {
    workspace: Workspace,
    config: Config,
    events: Events,
    journal: Journal,
    client: Client,
    toolbox: Toolbox,
    /// Lean, classic or guided.
    mode: ToolSet,
    /// Empty in guided mode.
    tools: Vec<ToolSchema>,
    state: State,
    budget: Budget,
    stalls: Stalls,
    /// The answer to a granted `finish`. It is stored only when another goal follows, so `resume` proves afresh.
    closing: Option<Change>,
}

impl Agent {
    pub(crate) fn new(
        workspace: &Workspace,
        config: &Config,
        events: &Events,
        journal: &Journal,
        client: Client,
        state: State,
    ) -> Result<Self> {
        let mode = match config.tools {
            ToolSet::Auto if client.info().supports_tools == Some(false) => ToolSet::Guided,
            ToolSet::Auto if state.mode == Some(ToolSet::Guided) => ToolSet::Guided,
            ToolSet::Auto => ToolSet::Lean,
            chosen => chosen,
        };
        if mode != ToolSet::Guided && client.info().supports_tools == Some(false) {
            events.warn("The server says that this model's chat template has no tools. Try --tools guided.")?;
        }
        let toolbox = Toolbox::new(workspace, config, events, Some(&client))?;
        let mut agent = Self {
            workspace: workspace.clone(),
            config: config.clone(),
            events: events.clone(),
            journal: journal.clone(),
            budget: Budget::new(config, client.info().context_tokens),
            client,
            toolbox,
            mode,
            tools: Vec::new(),
            state,
            stalls: Stalls::default(),
            closing: None,
        };
        agent.set_mode(mode)?;
        Ok(agent)
    }

    /// Takes a new goal, in the same conversation as any before it.
    pub(crate) fn take(&mut self, goal: Goal) -> Result<()> {
        match self.closing.take() {
            Some(answer) => self.commit(answer)?,
            None => self.abandon_turn("The user interrupted this call.")?,
        }
        self.commit(Change::Goal(goal))?;
        self.begin(false)
    }

    /// Goes on with the goal of the state that it was given, perhaps with more checks or other flags.
    pub(crate) fn resume(&mut self, goal: Goal) -> Result<()> {
        self.commit(Change::Resumed(goal))?;
        self.begin(true)?;
        self.recover_turn()
    }

    pub(crate) fn work(&mut self) -> Result<Ending> {
        let limit = self.state.tally.iterations.saturating_add(self.config.max_iterations);
        loop {
            cancel::check()?;
            let Some(turn) = self.state.unanswered.clone() else {
                if self.state.tally.iterations >= limit {
                    return Ok(self.out_of_iterations());
                }
                self.next_turn()?;
                continue;
            };
            let results = self.run_calls(&turn)?;
            if let Some(verdict) = self.toolbox.verdict().cloned() {
                self.closing = Some(self.answer(&turn, results, None));
                return Ok(Ending::Proved(verdict));
            }
            let stall = self.stalls.note(&turn, &results, &self.state.sources, self.toolbox.last_observation());
            self.commit(self.answer(&turn, results, stall))?;
            match stall {
                Some(stall) if stall.hopeless => return Ok(self.stalled(stall)),
                Some(stall) => self.events.warn(format!("The model is stalling: {}.", stall.kind))?,
                None => {}
            }
        }
    }

    /// Ends the guest.
    pub(crate) fn stop(&mut self) -> Result<()> {
        self.toolbox.stop()
    }

    pub(crate) fn tally(&self) -> Tally {
        self.state.tally
    }

    pub(crate) fn last_observation(&self) -> Option<&Observation> {
        self.toolbox.last_observation().or(self.state.observation.as_deref())
    }

    fn begin(&mut self, resumed: bool) -> Result<()> {
        let Goal { text: goal, checks, .. } = self.state.goal.clone();
        let run = self.journal.run().to_owned();
        self.stalls = Stalls::default();
        self.events.emit(Event::Started {
            run: run.clone(),
            goal: goal.clone(),
            checks: checks.clone(),
            model: self.client.info().model.clone(),
            machine: self.toolbox.machine_name(),
            tools: self.mode.to_string(),
            sandbox: self.config.sandbox.to_string(),
            resumed,
        })?;
        for why in checks.iter().filter_map(Step::why_hopeless) {
            self.events.warn(format!("One of your checks can never pass: {why}."))?;
        }
        self.toolbox.begin(Task { run, goal, checks })
    }

    fn set_mode(&mut self, mode: ToolSet) -> Result<()> {
        if mode == ToolSet::Guided && self.config.freeze_sources {
            refuse!(
                "with frozen sources the model must call tools, and guided mode has none. \
                 Use a model that calls tools, or drop --freeze-sources."
            );
        }
        self.mode = mode;
        self.tools = if mode == ToolSet::Guided { Vec::new() } else { self.toolbox.schemas() };
        self.budget.offer(&self.tools);
        self.toolbox.limit_results(self.budget.result_characters());
        Ok(())
    }

    /// Makes one request. It leaves a turn to answer, unless the request had to be mended or asked for a claim.
    fn next_turn(&mut self) -> Result<()> {
        if self.state.mode != Some(self.mode) {
            self.reopen(String::new(), true)?;
        } else if !self.state.goal_is_posed {
            self.commit(Change::Posed(self.goal_message()?))?;
        }
        self.mention_edits()?;
        self.compact_if_full()?;
        if self.mode == ToolSet::Guided { self.ask_guided() } else { self.ask_for_calls() }
    }

    fn run_calls(&mut self, turn: &Turn) -> Result<Vec<ToolResult>> {
        if turn.calls.is_empty() {
            return Ok(Vec::new());
        }
        let results = self.toolbox.call_all(&turn.calls);
        // Also after an error, so that whatever changes from here on is known to be the user's doing.
        let noted = self.note_sources();
        let results = results?;
        noted.map(|()| results)
    }

    fn answer(&self, turn: &Turn, results: Vec<ToolResult>, stall: Option<Stall>) -> Change {
        let picture = results.iter().rev().find_map(|result| result.picture.clone());
        let picture = picture.map(|(path, png)| Message::Picture { text: format!("({path})"), path, png: Some(png) });
        let restorable = self.toolbox.last_good_checkpoint().filter(|_| self.mode != ToolSet::Guided);
        let mut notes = vec![turn.advice.clone(), stall.map(|stall| stall.advice(restorable)).unwrap_or_default()];
        if self.state.mode == Some(ToolSet::Guided) {
            notes.insert(0, self.guided_feedback(&results));
        }
        let failed = results.is_empty() || results.iter().any(|result| result.failed);
        let results = results.into_iter().map(|result| result.text).collect();
        Change::Answered { results, picture, note: prompts::paragraphs(notes), failed }
    }

    fn abandon_turn(&mut self, why: &str) -> Result<()> {
        let Some(turn) = &self.state.unanswered else { return Ok(()) };
        let results = vec![why.to_owned(); turn.calls.len()];
        self.commit(Change::Answered { results, picture: None, note: String::new(), failed: true })
    }

    /// The only way that the conversation changes: the journal first, so that it never knows less.
    fn commit(&mut self, change: Change) -> Result<()> {
        self.journal.store(&change)?;
        self.state.apply(change);
        Ok(())
    }

    fn out_of_iterations(&self) -> Ending {
        Ending::GaveUp(format!("The limit of replies was reached (--max-iterations {}).", self.config.max_iterations))
    }

    fn stalled(&self, stall: Stall) -> Ending {
        let way_back = self
            .toolbox
            .last_good_checkpoint()
            .map(|number| format!(" `maraging-loop restore {number}` puts back the last sources that ran."));
        Ending::GaveUp(format!(
            "The model stalled: {}. Reword the goal or use a stronger model.{}",
            stall.kind,
            way_back.unwrap_or_default()
        ))
    }
}
