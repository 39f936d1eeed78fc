//! Lean and classic mode, where the model calls tools, and `auto`'s way out of them.

use anyhow::Result;

use super::state::Turn;
use super::{Agent, code_block, prompts};
use crate::config::ToolSet;
use crate::llm::{Reply, Request};

/// Replies without a call after which a model that never made one is taken to be unable to.
const PATIENCE: u32 = 3;

impl Agent {
    pub(super) fn ask_for_calls(&mut self) -> Result<()> {
        let Some(reply) = self.ask(Request { no_thinking: self.overthought(), ..Request::default() })? else {
            return Ok(());
        };
        if !reply.calls.is_empty() {
            let advice = if reply.cut_off { prompts::CALLS_CUT_OFF } else { "" }.to_owned();
            return self.accept(Turn { text: reply.text, reasoning: reply.reasoning, calls: reply.calls, advice });
        }
        if self.shows_it_cannot_call(&reply) {
            return self.switch_to_guided("The model does not call tools");
        }
        let advice = match reply.cut_off {
            _ if reply.text.trim().is_empty() => prompts::OVERTHOUGHT,
            true => prompts::CALLS_CUT_OFF,
            false => prompts::NO_CALL,
        };
        self.reject(reply, advice)
    }

    fn shows_it_cannot_call(&self, reply: &Reply) -> bool {
        let may_switch = self.config.tools == ToolSet::Auto && !self.config.freeze_sources && !self.state.has_called;
        let only_talks = !reply.cut_off && !reply.text.trim().is_empty() && self.state.failures + 1 >= PATIENCE;
        may_switch && (code_block::has_c(&reply.text) || only_talks)
    }

    pub(super) fn switch_to_guided(&mut self, why: &str) -> Result<()> {
        self.set_mode(ToolSet::Guided)?;
        self.events.inform(format!("{why}, so the run goes on in guided mode."))
    }
}
