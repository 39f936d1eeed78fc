//! Opens the history, and opens it anew when it is full: the goal, a digest of the work, and the last whole turns.

use anyhow::Result;

use super::budget::BYTES_PER_TOKEN;
use super::history::History;
use super::state::Change;
use super::{Agent, prompts};
use crate::config::{Feedback, ToolSet};
use crate::error::Interrupted;
use crate::llm::{Message, Request};
use crate::text;

impl Agent {
    pub(super) fn compact_if_full(&mut self) -> Result<()> {
        let history = &self.state.history;
        let tokens = self.budget.prompt_tokens(history.messages());
        let full =
            tokens > self.budget.threshold() || history.messages().len() > self.config.compact_at_messages as usize;
        if !full || history.new_turns() == 0 {
            return Ok(());
        }
        let summary = self.summarise()?.unwrap_or_else(|| self.state.summary.clone());
        self.reopen(summary, true)?;
        let left = self.budget.prompt_tokens(self.state.history.messages());
        self.events.inform(format!("The history was compacted from about {tokens} tokens to {left}."))
    }

    pub(super) fn reopen(&mut self, summary: String, keep_claim: bool) -> Result<()> {
        if self.state.mode.is_none() {
            self.note_sources()?;
        }
        let messages =
            if self.mode == ToolSet::Guided { self.guided_opening(keep_claim)? } else { self.opening(&summary)? };
        self.commit(Change::Opened { mode: self.mode, messages, summary, keep_claim })
    }

    pub(super) fn goal_message(&self) -> Result<String> {
        let goal = &self.state.goal;
        if self.mode == ToolSet::Guided {
            return Ok(prompts::goal(&goal.text));
        }
        let (checks, files) = (prompts::checks(&goal.checks), prompts::files(&self.workspace.source_names()?));
        Ok(prompts::paragraphs([prompts::goal(&goal.text), checks, files, self.toolbox.recall_for_goal()]))
    }

    fn opening(&self, summary: &str) -> Result<Vec<Message>> {
        let system = prompts::system(self.mode, &self.config, &self.workspace.reference_names()?);
        let mut history = History::new(vec![Message::System { text: system }]);
        history.tell(&self.goal_message()?);
        let share = self.share(history.messages());
        history.tell(&self.digest(summary, share));
        let turns = self.turns_that_fit(history.messages());
        if turns.is_empty() {
            history.tell(&prompts::titled("Your last calls gave:", &text::clip(&self.state.last_answer, share)));
        }
        Ok([history.messages(), turns].concat())
    }

    /// The characters for each part of the digest: a seventh of what `opening` leaves free.
    fn share(&self, opening: &[Message]) -> usize {
        let free = self.budget.threshold().saturating_sub(self.budget.prompt_tokens(opening));
        (free / 7 * BYTES_PER_TOKEN).clamp(200, 2400)
    }

    fn digest(&self, summary: &str, share: usize) -> String {
        let mut length = 0;
        let newest = self.state.tried.iter().rev().take_while(|line| {
            length += line.len();
            length <= share
        });
        let mut tried: Vec<&str> = newest.map(String::as_str).collect();
        tried.reverse();
        let observation = self.last_observation().filter(|_| self.config.feedback == Feedback::Full);
        let observation = observation.map(|observation| observation.brief()).unwrap_or_default();
        prompts::paragraphs([
            prompts::titled("Your notes so far:", &text::clip(summary, share)),
            prompts::titled("Already tried, oldest first:", &tried.join("\n")),
            prompts::titled("The last build and boot:", &text::clip(&observation, share)),
        ])
    }

    /// A third of the free room, so that the next compaction is far off. The model has not yet seen the very last
    /// results, so that turn may take all of it.
    fn turns_that_fit(&self, opening: &[Message]) -> &[Message] {
        if self.state.mode != Some(self.mode) || self.budget.overflows > 1 {
            return &[];
        }
        let (used, most) = (self.budget.prompt_tokens(opening), self.budget.threshold());
        let fitting = self.state.history.tails().enumerate().take_while(|(index, turns)| {
            let tokens = self.budget.prompt_tokens(&[opening, turns].concat());
            let few = turns.len() <= self.config.compact_at_messages as usize / 3;
            if *index == 0 { tokens <= most } else { few && tokens <= used + most.saturating_sub(used) / 3 }
        });
        fitting.last().map_or(&[], |(_, turns)| turns)
    }

    /// `None` if the model fails at it. Guided mode needs none: the kernel and its last result say it all.
    fn summarise(&mut self) -> Result<Option<String>> {
        if self.mode == ToolSet::Guided {
            return Ok(None);
        }
        let messages = self.state.history.messages();
        let tokens = self.share(&messages[..messages.len().min(1)]) / BYTES_PER_TOKEN;
        let mut asking = History::new(messages.to_vec());
        asking.tell(&prompts::summary(tokens / 2));
        if self.budget.prompt_tokens(asking.messages()) + tokens > self.budget.context() {
            return Ok(None);
        }
        let max_tokens = Some(tokens as u32);
        match self.complete(Request {
            messages: asking.messages(),
            max_tokens,
            no_thinking: true,
            ..Request::default()
        }) {
            Ok((reply, usage)) => {
                self.state.tally.spend(usage);
                Ok(Some(reply.text.trim().to_owned()).filter(|summary| !summary.is_empty() && reply.calls.is_empty()))
            }
            Err(error) if error.is::<Interrupted>() => Err(error),
            Err(_) => Ok(None),
        }
    }
}
