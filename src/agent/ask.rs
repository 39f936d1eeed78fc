//! One request to the model, and the mending of one that the server rejects.

use std::time::Instant;

use anyhow::{Error, Result, bail};

use super::state::Turn;
use super::{Agent, budget};
use crate::config::ToolSet;
use crate::error::Interrupted;
use crate::event::Event;
use crate::llm::{Rejected, Reply, Request, Usage};
use crate::text;

/// By then the history holds no turn, so only a larger context helps.
const MAX_OVERFLOWS: u32 = 3;
/// Of a reply that came to nothing, the model is shown this much again.
const FAILED_REPLY_CHARACTERS: usize = 600;

impl Agent {
    /// Sends the history with these options. `None`: the request was rejected and mended, so ask again.
    pub(super) fn ask(&mut self, options: Request<'_>) -> Result<Option<Reply>> {
        let messages = self.state.history.messages();
        let room = self.budget.reply_tokens(messages);
        let max_tokens = Some(options.max_tokens.map_or(room, |wanted| wanted.min(room)));
        let started = Instant::now();
        let (reply, usage) = match self.complete(Request { messages, max_tokens, ..options }) {
            Ok(answered) => answered,
            Err(error) => return self.mend(error).map(|()| None),
        };
        self.budget.calibrate(messages, usage);
        self.state.tally.count_reply(usage);
        self.events.emit(Event::Replied {
            iteration: self.state.tally.iterations,
            text: reply.text.clone(),
            reasoning: reply.reasoning.clone(),
            usage,
            ms: started.elapsed().as_millis() as u64,
        })?;
        Ok(Some(reply))
    }

    /// Every request offers the same tools, so that the server's prompt cache holds.
    pub(super) fn complete(&self, request: Request<'_>) -> Result<(Reply, Usage)> {
        let temperature = self.config.temperature.or(request.temperature);
        let request = Request { tools: &self.tools, temperature, ..request };
        let reply = self.client.complete(&request, &mut |progress| _ = self.events.emit(Event::Progress(progress)))?;
        let usage = reply.usage.unwrap_or_else(|| budget::count_usage(request.messages, &self.tools, &reply));
        Ok((reply, usage))
    }

    /// Accepts a reply that does nothing, with what the model should do instead.
    pub(super) fn reject(&mut self, reply: Reply, advice: &str) -> Result<()> {
        self.events.warn(format!("The reply changed nothing. The model was told: {advice}"))?;
        let shorten = |text: &str| if reply.cut_off { text::clip(text, FAILED_REPLY_CHARACTERS) } else { text.into() };
        // Servers refuse an assistant message that is empty.
        let text = if reply.text.trim().is_empty() { "(no answer)".into() } else { shorten(&reply.text) };
        self.accept(Turn { text, reasoning: shorten(&reply.reasoning), calls: Vec::new(), advice: advice.to_owned() })
    }

    /// The last reply was all reasoning, or the token limit ended it while it reasoned.
    pub(super) fn overthought(&self) -> bool {
        self.state.last_answer.contains(super::prompts::OVERTHOUGHT)
    }

    fn mend(&mut self, error: Error) -> Result<()> {
        let has_pictures = self.state.history.pictures() > 0;
        match error.downcast_ref() {
            _ if error.is::<Interrupted>() => Err(error),
            Some(&Rejected::ContextOverflow { context_tokens }) if context_tokens.is_some() || !has_pictures => {
                self.shrink(context_tokens)
            }
            Some(Rejected::Tools) if self.config.tools == ToolSet::Auto && self.mode != ToolSet::Guided => {
                self.switch_to_guided("The server takes no tools")
            }
            Some(Rejected::Tools) => Err(error.context("this mode needs tool calls; try --tools guided")),
            // Servers word it in many ways, so any other failure is first blamed on a picture.
            _ if has_pictures => {
                self.state.history.keep_pictures(0);
                self.toolbox.stop_sending_pictures();
                self.events.warn(format!("A request with a picture failed, so words are sent from now on: {error:#}"))
            }
            _ => Err(error),
        }
    }

    fn shrink(&mut self, server_context: Option<u32>) -> Result<()> {
        self.budget.overflow(self.state.history.messages(), server_context);
        if self.budget.overflows >= MAX_OVERFLOWS {
            bail!(
                "the model's context{} is too small even for the goal and the instructions. Give the server a larger \
                 one (llama-server: -c 8192; Ollama: OLLAMA_CONTEXT_LENGTH), shorten the goal, or try --tools guided.",
                server_context.map(|tokens| format!(" of {tokens} tokens")).unwrap_or_default()
            );
        }
        self.toolbox.limit_results(self.budget.result_characters());
        self.events.inform("The server found the prompt too long, so the history is compacted.")?;
        self.reopen(self.state.summary.clone(), true)
    }
}
