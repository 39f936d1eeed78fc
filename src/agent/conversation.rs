//! The model, and all that has been said with it.

use std::time::Instant;

use anyhow::Result;

use super::budget::{self, BYTES_PER_TOKEN, Budget};
use super::state::{Change, State};
use crate::author::Situation;
use crate::event::{Event, Events};
use crate::journal::Journal;
use crate::llm::{Client, Reply, Request, ToolSchema, Usage};
use crate::tools::Desk;
use crate::workbench::Workbench;

pub(super) struct Conversation {
    events: Events,
    pub(super) journal: Journal,
    client: Client,
    /// The user's, which wins over any other.
    temperature: Option<f64>,
    /// Every request with the history offers the same, so that the server's prompt cache holds.
    pub(super) tools: Vec<ToolSchema>,
    pub(super) state: State,
    pub(super) budget: Budget,
}

impl Conversation {
    pub(super) fn new(bench: &Workbench, journal: &Journal, client: Client, state: State) -> Self {
        let (budget, temperature) =
            (Budget::new(&bench.config, client.info().context_tokens), bench.config.temperature);
        Self {
            events: bench.events.clone(),
            journal: journal.clone(),
            client,
            temperature,
            tools: Vec::new(),
            state,
            budget,
        }
    }

    pub(super) fn model(&self) -> &str {
        &self.client.info().model
    }

    pub(super) fn offer(&mut self, tools: Vec<ToolSchema>, desk: &mut Desk) {
        self.budget.offer(&tools);
        (self.tools, desk.teller.result_characters) = (tools, self.budget.result_characters());
    }

    pub(super) fn situation(&self) -> Situation<'_> {
        let state = &self.state;
        Situation {
            earlier_goals: &state.earlier_goals,
            history: state.history.messages(),
            turns: state.history.new_turns(),
            failures: state.failures,
            has_called: state.has_called,
            last_results: &state.last_results,
            room_bytes: self.budget.threshold() * BYTES_PER_TOKEN,
        }
    }

    /// Sends the history with these options, and counts the reply.
    pub(super) fn ask(&mut self, options: Request<'_>) -> Result<Reply> {
        let (messages, started) = (self.state.history.messages(), Instant::now());
        let max_tokens = Some(self.budget.reply_tokens(messages));
        let (reply, usage) = self.complete(Request { messages, max_tokens, tools: &self.tools, ..options })?;
        self.budget.calibrate(messages, usage);
        self.state.tally.count_reply(usage);
        self.events.emit(Event::Replied {
            iteration: self.state.tally.iterations,
            text: reply.text.clone(),
            reasoning: reply.reasoning.clone(),
            usage,
            ms: started.elapsed().as_millis() as u64,
        })?;
        Ok(reply)
    }

    pub(super) fn complete(&self, request: Request<'_>) -> Result<(Reply, Usage)> {
        let request = Request { temperature: self.temperature.or(request.temperature), ..request };
        let reply = self.client.complete(&request, &mut |progress| _ = self.events.emit(Event::Progress(progress)))?;
        let usage = reply.usage.unwrap_or_else(|| budget::count_usage(request.messages, request.tools, &reply));
        Ok((reply, usage))
    }

    pub(super) fn abandon_turn(&mut self, why: &str) -> Result<()> {
        let Some(turn) = &self.state.unanswered else { return Ok(()) };
        let results = vec![why.to_owned(); turn.calls.len()];
        self.commit(Change::Answered { results, picture: None, note: String::new(), failed: true })
    }

    /// The only way that the conversation changes: the journal first, so that it never knows less.
    pub(super) fn commit(&mut self, change: Change) -> Result<()> {
        self.journal.store(&change)?;
        self.state.apply(change);
        Ok(())
    }
}
