//! Guided mode, for models that cannot call tools: each reply's code block becomes `kernel.c` and is proposed.

use anyhow::Result;
use serde_json::json;

use super::role::{Acted, Author, Situation, Turn};
use super::{code_block, prompts};
use crate::check::Step;
use crate::config::ToolSet;
use crate::event::Event;
use crate::llm::{Message, Reply, ToolSchema};
use crate::proof::{self, Shortfall};
use crate::tools::Desk;
use crate::workbench::Workbench;

const KERNEL: &str = "kernel.c";
/// A small model copies its own wrong replies, so after this many failures it no longer sees them.
const FAILURES_PER_FRESH_START: u32 = 3;
/// The machine's facts take longer to read than the rest of a printing goal's prompt, so they wait for this many failures.
const FAILURES_BEFORE_FACTS: u32 = 2;
/// By failures so far: the likeliest reply first, and then not the same one again.
const TEMPERATURES: [f64; 4] = [0.0, 0.3, 0.6, 0.8];

const WRITE: &str = "Write kernel.c in one code block.";
const REWRITE: &str = "Fix it. Write the whole kernel.c in one code block.";
const NO_CODE: &str = "That held no kernel. Write the whole kernel.c, with kernel_main, in one code block.";
const CUT_OFF: &str = "That ran on too long, and was cut off. Write a shorter kernel.c in one code block.";

pub(super) struct Guided;

/// One goal carried through. The check's kinds of step choose it.
struct Example {
    goal: &'static str,
    check: Vec<Step>,
    reply: &'static str,
}

impl Author for Guided {
    fn mode(&self) -> ToolSet {
        ToolSet::Guided
    }

    fn tools(&self, _: &Desk) -> Vec<ToolSchema> {
        Vec::new()
    }

    /// The example is a real earlier turn: small models ignore one in the system message.
    fn opening(&self, desk: &Desk, situation: &Situation<'_>) -> Result<Vec<Message>> {
        let bench = &desk.bench;
        let system = if only_prints(bench) && situation.failures < FAILURES_BEFORE_FACTS {
            include_str!("../../prompts/guided.md").trim_end().to_owned()
        } else {
            prompts::paragraphs(["You write bare-metal i386 kernels in C.", prompts::MACHINE])
        };
        let (example, kernel) = (example(bench), unseen_kernel(bench, &[], situation.room_bytes)?);
        let mut others = bench.workspace.source_names()?;
        others.retain(|name| name != KERNEL);
        let failure = if kernel.is_empty() { "" } else { situation.last_results };
        let request = prompts::paragraphs([
            &prompts::earlier_goals(situation.earlier_goals),
            &prompts::goal(&bench.spec.goal),
            &prompts::settings(&bench.config),
            &if others.is_empty() { String::new() } else { prompts::files(&others) },
            &kernel,
            failure,
            &demanding(if failure.is_empty() { WRITE } else { REWRITE }, bench.spec.check()),
        ]);
        Ok(vec![
            Message::System { text: system },
            Message::User {
                text: prompts::paragraphs([prompts::goal(example.goal), demanding(WRITE, &example.check)]),
            },
            Message::Assistant { text: example.reply.trim_end().into(), reasoning: String::new(), calls: Vec::new() },
            Message::User { text: request },
        ])
    }

    fn posing(&self, _: &Desk) -> Result<Option<String>> {
        Ok(None)
    }

    fn wants_fresh_start(&self, situation: &Situation<'_>) -> bool {
        situation.turns > 0 && situation.failures > 0 && situation.failures.is_multiple_of(FAILURES_PER_FRESH_START)
    }

    fn temperature(&self, situation: &Situation<'_>) -> Option<f64> {
        Some(TEMPERATURES[(situation.failures as usize).min(TEMPERATURES.len() - 1)])
    }

    fn read(&self, reply: Reply, _: &Desk, _: &Situation<'_>) -> Option<Turn> {
        let is_whole = !reply.cut_off || reply.text.contains("```");
        Some(if is_whole && code_block::kernel(&reply.text).is_some() {
            Turn { text: reply.text, reasoning: reply.reasoning, ..Turn::default() }
        } else {
            Turn::void(&reply, CUT_OFF, NO_CODE)
        })
    }

    fn touches(&self, _: &Turn, file: &str) -> bool {
        file == KERNEL
    }

    fn act(&self, turn: &Turn, desk: &mut Desk, situation: &Situation<'_>) -> Result<Acted> {
        let code = code_block::kernel(&turn.text).unwrap_or_default();
        let results = desk.carry_out(|desk| {
            let tool = "write_file";
            desk.bench.events.emit(Event::Action { tool: tool.into(), subject: KERNEL.into(), why: String::new() })?;
            let (tool, outcome) = match desk.write(KERNEL, &code) {
                Ok(_) => ("finish", desk.finish("The kernel is in os/kernel.c.".into(), &[])),
                refused => (tool, refused),
            };
            Ok(vec![desk.result_or_refusal(tool, outcome)?])
        })?;
        let bench = &desk.bench;
        let facts_are_due = only_prints(bench) && situation.failures + 1 == FAILURES_BEFORE_FACTS;
        let facts = if facts_are_due { prompts::MACHINE } else { "" };
        let note = prompts::paragraphs([facts, &results[0].text, &demanding(REWRITE, bench.spec.check())]);
        // It has no claims to add.
        let dead_end = match &desk.reply.shortfall {
            Some(Shortfall::Weak(_, required)) if !bench.spec.wants_check() => Some(format!(
                "The kernel runs, but the model wrote no usable check, and `{required}` is required. \
                 Give --expect or --check, or pass --require boots."
            )),
            _ => None,
        };
        Ok(Acted { results, note, way_back: None, dead_end })
    }

    fn after_edits(&self, desk: &Desk, situation: &Situation<'_>) -> Result<String> {
        unseen_kernel(&desk.bench, situation.history, situation.room_bytes)
    }
}

fn example(bench: &Workbench) -> Example {
    let check = bench.spec.check();
    if check.iter().any(|step| matches!(step, Step::Keys(_))) {
        Example {
            goal: "for each key that is typed, print `ascii: N`, where N is its code",
            check: vec![Step::Keys("a".into()), Step::ExpectText("ascii: 97".into())],
            reply: include_str!("../../prompts/guided-keys-example.md"),
        }
    } else if bench.config.video.is_some() || check.iter().any(|step| matches!(step, Step::ExpectPixel { .. })) {
        Example {
            goal: "in 800x600 graphics, draw an orange bar at (10, 20), 100 pixels wide and 8 high",
            check: Vec::new(),
            reply: include_str!("../../prompts/guided-graphics-example.md"),
        }
    } else {
        Example {
            goal: "display welcome aboard in cyan on the screen",
            // In lower case, since small models are only too ready to capitalise.
            check: vec![Step::ExpectText("welcome aboard".into())],
            reply: include_str!("../../prompts/guided-example.md"),
        }
    }
}

/// Whether the few functions of the short instructions can pass the check.
fn only_prints(bench: &Workbench) -> bool {
    let is_plain = |step: &Step| match step {
        Step::ExpectStyled(styled) => styled.background.is_none() && styled.row.or(styled.column).is_none(),
        step => matches!(step, Step::ExpectText(_) | Step::ExpectNoText(_)),
    };
    let check = bench.spec.check();
    !check.is_empty() && check.iter().all(is_plain) && prompts::settings(&bench.config).is_empty()
}

/// Ends a request with the check, as a small model copies what it has read last. Pixels are left out: it would draw
/// only those.
fn demanding(request: &str, check: &[Step]) -> String {
    let mut said = request.to_owned();
    let mut it = "It";
    for step in check {
        let sentence = match step {
            Step::ExpectPixel { .. } | Step::WaitMs(_) | Step::ExpectNoText(_) => continue,
            Step::Keys(keys) => format!("If the user types {}, for example,", json!(keys)),
            Step::ExpectText(text) => format!("{it} must show {}.", json!(text)),
            step if step.is_expectation() => format!("{it} is right if {}.", proof::in_words(step)),
            step => format!("If we {},", proof::in_words(step)),
        };
        said = format!("{said} {sentence}");
        it = if step.is_expectation() { "It" } else { "it" };
    }
    if it == "it" { format!("{said} it must draw what the goal says.") } else { said }
}

/// `kernel.c`, unless the model has it before its eyes.
fn unseen_kernel(bench: &Workbench, history: &[Message], room_bytes: usize) -> Result<String> {
    let is_unseen = |kernel: &String| history.iter().all(|message| !prompts::text_of(message).contains(kernel.trim()));
    let Some(kernel) = bench.workspace.read(KERNEL)?.filter(is_unseen) else { return Ok(String::new()) };
    // It must fit twice: once to be read, and once to be written.
    if kernel.len() > room_bytes / 2 {
        bench.events.warn("kernel.c is too long for this model's context, so the model writes a new one.")?;
        return Ok(String::new());
    }
    Ok(format!("kernel.c is now:\n```c\n{}\n```", kernel.trim_end()))
}
