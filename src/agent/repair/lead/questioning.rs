//! Puts a question to the model, or finds its kept reply, and counts what that costs.

use std::time::Instant;

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::super::Mechanism;
use super::super::case::Case;
use super::super::code::Edit;
use super::super::prompt::{self, Prompt};
use super::super::proofreading::{self, Ask, Round};
use super::super::replies::{self, Stored};
use super::{Doubted, Lead, Server, Turn, subject};
use crate::agent::state;
use crate::base::cancel;
use crate::model::llm::{Plain, Progress, Request, Usage};
use crate::record::event::Event;

const LINE_TOKENS: u32 = 64;
/// Questions and proofreading leave these for weighing a change that has passed.
const WEIGHING_TOKENS: u64 = 150;
/// A proofreader's guess must read twenty times better than the old code.
const GUESS_LOG_ODDS: f64 = 3.0;
/// An answer has the finding behind it, and only must not read twenty times worse.
const ANSWER_LOG_ODDS: f64 = -3.0;

impl Lead<'_, '_> {
    /// The lines of the answer, if there is one.
    pub(super) fn ask(&mut self, prompt: &Prompt) -> Result<Vec<String>> {
        if self.tokens_left <= WEIGHING_TOKENS {
            return Ok(Vec::new());
        }
        let request = Request {
            messages: &prompt.messages,
            grammar: Some(&prompt.grammar),
            max_tokens: Some(LINE_TOKENS.min(self.bench.config.max_reply_tokens)),
            temperature: Some(0.0),
            no_thinking: true,
            ..Request::default()
        };
        let chat = |server: &dyn Server| server.chat(request).map(|(reply, usage)| Some((reply.text, usage)));
        let (started, asked) = (Instant::now(), (request.messages, request.grammar));
        let Some((text, usage)) = self.reply(&asked, LINE_TOKENS, chat)? else { return Ok(Vec::new()) };
        let answer = prompt::code_of(&text);
        self.count(text, usage, started).map(|()| answer)
    }

    /// The edits of each candidate.
    pub(super) fn proofread(&mut self, case: &Case, round: &Round) -> Result<Vec<Vec<Edit>>> {
        let shown = |all: &Vec<Vec<Edit>>| {
            let lines = Vec::from_iter(all.iter().flatten().flat_map(|edit| &edit.new).map(|line| line.trim()));
            format!("```\n{}\n```", lines.join("\n"))
        };
        self.read(WEIGHING_TOKENS, |ask| round.candidates(case, ask), shown)
    }

    /// Whether a change that has passed may have done so by chance, as it must if a likelier one has passed too.
    pub(super) fn doubts(&mut self, case: &Case, turn: &Turn<'_>, edits: &[Edit]) -> Result<bool> {
        let is_safe = |edit: &Edit| {
            case.code.lost_by(edit).is_empty() || edit.lines.clone().all(|line| case.has_changed(&edit.file, line))
        };
        let is_a_guess = match turn {
            _ if case.is_unbuilt() || !case.uses(Mechanism::Belief) => return Ok(false),
            Turn::Proofread(_) => true,
            Turn::Ask(_) if !edits.iter().all(is_safe) => false,
            _ => return Ok(false),
        };
        // Only llama.cpp can weigh, and an answer from another server is taken as it is.
        let Some(log_odds) = self.weigh(case, edits)? else { return Ok(is_a_guess || self.tokens_left == 0) };
        let rival = self.doubted.as_ref().map_or(f64::NEG_INFINITY, |doubted| doubted.log_odds);
        let is_doubted = log_odds < rival.max(if is_a_guess { GUESS_LOG_ODDS } else { ANSWER_LOG_ODDS });
        if is_doubted && log_odds > rival {
            self.doubted = Some(Doubted { change: subject(edits), log_odds });
        }
        Ok(is_doubted)
    }

    fn weigh(&mut self, case: &Case, edits: &[Edit]) -> Result<Option<f64>> {
        let shown = |odds: &Option<f64>| {
            format!("The change reads {}better.", if odds.is_some_and(|odds| odds > 0.0) { "" } else { "no " })
        };
        self.read(0, |ask| proofreading::log_odds(case, edits, ask), shown)
    }

    /// All the requests of one reading count as one reply, and leave some tokens.
    fn read<T>(
        &mut self,
        spared: u64,
        reading: impl FnOnce(&mut Ask<'_>) -> Result<T>,
        shown: impl FnOnce(&T) -> String,
    ) -> Result<T> {
        let (started, mut cost) = (Instant::now(), Usage::default());
        let found = reading(&mut |plain: Plain<'_>| {
            cancel::check()?;
            if self.tokens_left <= spared {
                return Ok(None);
            }
            let reply = self.reply(&plain, plain.most_tokens(), |server| server.plain(plain))?;
            let Some((pieces, usage)) = reply else { return Ok(None) };
            cost = state::sum(cost, usage);
            let (tokens, seconds) = (cost.completion_tokens, started.elapsed().as_secs_f64());
            let progress = Progress::Generating { tokens, per_second: tokens as f64 / seconds };
            self.bench.events.emit(Event::Progress(progress)).map(|()| Some(pieces))
        })?;
        if cost.completion_tokens > 0 {
            self.count(shown(&found), cost, started)?;
        }
        Ok(found)
    }

    /// `None` if it may write no more, or there is neither an answer nor a kept one.
    fn reply<T: Serialize + DeserializeOwned>(
        &mut self,
        asked: &impl Serialize,
        most_tokens: u32,
        ask: impl FnOnce(&dyn Server) -> Result<Option<(T, Usage)>>,
    ) -> Result<Option<(T, Usage)>> {
        if self.tokens_left < most_tokens.max(1).into() {
            return Ok(None);
        }
        let name = replies::name(&self.model.name, asked)?;
        let stored = match replies::get(&self.bench.workspace, &name) {
            Some(stored) => stored,
            None => {
                let Some((answer, usage)) = self.model.server.map(ask).transpose()?.flatten() else { return Ok(None) };
                let stored = Stored::new(answer, usage);
                replies::put(&self.bench.workspace, &name, &stored)?;
                stored
            }
        };
        self.tokens_left =
            self.tokens_left.saturating_sub(stored.usage.completion_tokens.max(most_tokens.min(1).into()));
        Ok(Some((stored.answer, stored.usage)))
    }

    fn count(&mut self, text: String, usage: Usage, started: Instant) -> Result<()> {
        self.replies += 1;
        if self.replies <= self.tally.iterations {
            return Ok(());
        }
        self.tally.count_reply(usage);
        let (iteration, ms) = (self.replies, started.elapsed().as_millis() as u64);
        self.bench.events.emit(Event::Replied { iteration, text, reasoning: String::new(), usage, ms })
    }
}
