//! Guided mode, for models that cannot call tools: first a claim, then a code block that becomes `kernel.c`.

use anyhow::Result;
use serde_json::{Value, json};

use super::budget::BYTES_PER_TOKEN;
use super::claim::{self, Claim};
use super::history::mentions;
use super::state::{Change, Turn};
use super::{Agent, code_block, prompts};
use crate::check::Step;
use crate::lab::observation::ScreenMode;
use crate::llm::{Message, Reply, Request, ToolCall};
use crate::tools::ToolResult;

const KERNEL: &str = "kernel.c";
const CLAIM_TOKENS: u32 = 256;
/// A small model copies its own wrong replies, so after this many failures it no longer sees them.
const FAILURES_PER_FRESH_START: u32 = 3;
/// By failures so far: the likeliest reply first, and then not the same one again.
const TEMPERATURES: [f64; 4] = [0.0, 0.3, 0.6, 0.8];

impl Agent {
    pub(super) fn ask_guided(&mut self) -> Result<()> {
        let failures = self.state.failures;
        let is_due = failures > 0 && failures.is_multiple_of(FAILURES_PER_FRESH_START);
        if is_due && self.state.has_claimed && self.state.history.new_turns() > 1 {
            // The goal's own words stay claimed. What the model worked out itself may be what is wrong.
            let is_sure = self.state.claim.is_quoted_from(&self.state.goal.text) && !self.shows_graphics();
            self.reopen(String::new(), is_sure)?;
        }
        let temperature = Some(TEMPERATURES[(failures as usize).min(TEMPERATURES.len() - 1)]);
        let options = Request { temperature, no_thinking: self.overthought(), ..Request::default() };
        if !self.state.has_claimed {
            if self.has_use_for_a_claim() {
                return self.ask_for_claim(options);
            }
            self.take_claim(Claim::default())?;
        }
        self.ask(options)?.map_or(Ok(()), |reply| self.accept_code(reply))
    }

    /// A claim could only stand in the way of a right kernel if no text can be read, or the user's checks drive it.
    fn has_use_for_a_claim(&self) -> bool {
        let goal = &self.state.goal;
        let is_drawn = self.config.video.is_some() || claim::is_about_graphics(&goal.text);
        let is_driven =
            goal.checks.iter().any(Step::moves_the_guest_on) && goal.checks.iter().any(Step::is_expectation);
        !is_drawn && !is_driven
    }

    fn ask_for_claim(&mut self, options: Request<'_>) -> Result<()> {
        let goal = self.state.goal.text.clone();
        let (schema, max_tokens) = (Claim::schema(&goal), Some(CLAIM_TOKENS).filter(|_| !self.overthought()));
        let options = Request { json_schema: Some(&schema), max_tokens, no_thinking: true, ..options };
        let Some(reply) = self.ask(options)? else { return Ok(()) };
        let can_do_without = !self.state.goal.checks.is_empty() || self.state.failures >= FAILURES_PER_FRESH_START;
        let claim = match Claim::read(&reply.text, &goal, &prompts::lesson(&goal).claim) {
            // Claiming nothing is no way out of a claim that failed, unless the screen has no text to read.
            Some(claim) if !claim.texts.is_empty() || self.shows_graphics() => claim,
            None if reply.text.trim().is_empty() => return self.reject(reply, prompts::OVERTHOUGHT),
            None if !can_do_without => return self.reject(reply, prompts::NO_CLAIM),
            _ => self.state.claim.clone(),
        };
        self.take_claim(claim)?;
        // A server that ignores the schema lets the model go straight to the code.
        if code_block::kernel(&reply.text).is_some() { self.accept_code(reply) } else { Ok(()) }
    }

    fn take_claim(&mut self, claim: Claim) -> Result<()> {
        let request = self.code_request(&claim, self.state.history.messages())?;
        self.commit(Change::Claimed { claim, request })
    }

    fn accept_code(&mut self, reply: Reply) -> Result<()> {
        let whole = !reply.cut_off || reply.text.contains("```");
        let Some(code) = code_block::kernel(&reply.text).filter(|_| whole) else {
            let advice = match reply.cut_off {
                _ if reply.text.trim().is_empty() => prompts::OVERTHOUGHT,
                true => prompts::CODE_CUT_OFF,
                false => prompts::NO_CODE,
            };
            return self.reject(reply, advice);
        };
        let call =
            |name: &str, arguments: Value| ToolCall { id: name.into(), name: name.into(), arguments, problem: None };
        let (texts, steps) = (&self.state.claim.texts, self.state.claim.steps(&self.state.goal.text));
        let calls = vec![
            call("write_file", json!({ "filename": KERNEL, "text": code })),
            call("finish", json!({ "answer": "The kernel is in os/kernel.c.", "expect": texts, "steps": steps })),
        ];
        self.accept(Turn { text: reply.text, reasoning: reply.reasoning, calls, advice: String::new() })
    }

    /// The example is a real earlier turn: small models ignore one in the system message.
    pub(super) fn guided_opening(&self, keep_claim: bool) -> Result<Vec<Message>> {
        let user = |text: String| Message::User { text };
        let model = |text: String| Message::Assistant { text, reasoning: String::new(), calls: Vec::new() };
        let lesson = prompts::lesson(&self.state.goal.text);
        let mut messages = vec![
            Message::System { text: lesson.system },
            user(prompts::goal(lesson.goal)),
            model(lesson.claim.as_reply()),
            user(lesson.claim.after(prompts::WRITE)),
            model(lesson.reply.trim_end().into()),
            user(self.goal_message()?),
        ];
        if keep_claim && self.state.has_claimed && self.state.mode == Some(self.mode) {
            let request = self.code_request(&self.state.claim, &messages)?;
            messages.extend([model(self.state.claim.as_reply()), user(request)]);
        }
        Ok(messages)
    }

    fn code_request(&self, claim: &Claim, so_far: &[Message]) -> Result<String> {
        let goal = &self.state.goal;
        let (settings, kernel) = (prompts::settings(&self.config), self.unseen_kernel(so_far)?);
        let mut others = self.workspace.source_names()?;
        others.retain(|name| name != KERNEL);
        let only_prints = !claim.texts.is_empty()
            && settings.is_empty()
            && goal.checks.iter().all(|check| matches!(check, Step::ExpectText(_)))
            && claim.keys.is_empty()
            && claim.steps(&goal.text).iter().all(|step| step["expect_styled"]["background"].is_null());
        let last_answer = self.state.last_answer.replace(prompts::MACHINE.trim_end(), "");
        let request = match last_answer.split_once(prompts::REWRITE).filter(|_| !kernel.is_empty()) {
            Some((failure, _)) => format!("{failure}{}", prompts::REWRITE),
            None => prompts::WRITE.to_owned(),
        };
        Ok(prompts::paragraphs([
            self.unseen_machine_facts(so_far, only_prints && self.state.failures < 2),
            &settings,
            &prompts::checks(&goal.checks),
            &if others.is_empty() { String::new() } else { prompts::files(&others) },
            &kernel,
            &claim.after(&request),
        ]))
    }

    /// They take a slow machine longer to read than the rest of the prompt, so they wait until they are needed.
    fn unseen_machine_facts(&self, so_far: &[Message], can_wait: bool) -> &'static str {
        if can_wait || mentions(so_far, prompts::MACHINE) { "" } else { prompts::MACHINE }
    }

    /// `kernel.c`, unless the model has it before its eyes.
    pub(super) fn unseen_kernel(&self, so_far: &[Message]) -> Result<String> {
        let Some(kernel) = self.workspace.read(KERNEL)?.filter(|kernel| !mentions(so_far, kernel)) else {
            return Ok(String::new());
        };
        // It must fit twice: once to be read, and once to be written.
        if kernel.len() / BYTES_PER_TOKEN > self.budget.threshold() / 2 {
            self.events.warn("kernel.c is too long for this model's context, so the model writes a new one.")?;
            return Ok(String::new());
        }
        Ok(format!("kernel.c is now:\n```c\n{}\n```", kernel.trim_end()))
    }

    pub(super) fn guided_feedback(&self, results: &[ToolResult]) -> String {
        let Some(last) = results.last() else { return String::new() };
        if self.toolbox.verdict().is_some() {
            return "That was proved.".into();
        }
        let facts = self.unseen_machine_facts(self.state.history.messages(), self.state.failures == 0);
        let earlier = results.iter().rev().skip(1).filter(|result| result.failed).map(|result| result.text.as_str());
        let request = self.state.claim.after(prompts::REWRITE);
        prompts::paragraphs([facts].into_iter().chain(earlier).chain([last.text.as_str(), &request]))
    }

    fn shows_graphics(&self) -> bool {
        let screen = self.last_observation().and_then(|observation| observation.screen.as_ref());
        self.state.failures > 0 && screen.is_some_and(|screen| screen.mode == ScreenMode::Graphics)
    }
}
