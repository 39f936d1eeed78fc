//! Notices a model that is getting nowhere.

use std::collections::VecDeque;
use std::fmt;

use super::state::{Fingerprints, Turn};
use crate::lab::Observation;
use crate::text;
use crate::tools::ToolResult;

/// The turns that are remembered.
const WINDOW: usize = 30;
/// For each kind: the count at which the model is warned, and at which the run stops.
const REPEATS: (usize, usize) = (2, 7);
const RETURNS: (usize, usize) = (2, 7);
const SAME_ERRORS: (usize, usize) = (4, 12);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    SameCalls,
    BackAndForth,
    SameError,
    NoAction,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::SameCalls => "the same calls keep giving the same results",
            Self::BackAndForth => "the sources keep going back to earlier versions",
            Self::SameError => "the same error keeps coming back",
            Self::NoAction => "reply after reply does nothing",
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Stall {
    pub(super) kind: Kind,
    pub(super) hopeless: bool,
}

impl Stall {
    pub(super) fn advice(self, checkpoint: Option<u32>) -> String {
        let way_back = checkpoint.map(|number| format!(" Checkpoint {number} ran; `restore` puts it back."));
        format!("You are stuck: {}. Try another way, or the run ends.{}", self.kind, way_back.unwrap_or_default())
    }
}

struct Seen {
    /// The calls, their results and the sources after them.
    all: String,
    sources: String,
    error: Option<String>,
}

#[derive(Default)]
pub(super) struct Stalls {
    recent: VecDeque<Seen>,
    /// Turns in a row that had all happened before.
    repeats: usize,
    /// Changes in a row that led to sources seen before.
    returns: usize,
    /// Turns in a row without a call.
    idle: usize,
}

impl Stalls {
    pub(super) fn note(
        &mut self,
        turn: &Turn,
        results: &[ToolResult],
        sources: &Fingerprints,
        observation: Option<&Observation>,
    ) -> Option<Stall> {
        if turn.calls.is_empty() {
            self.idle += 1;
            return judge([(Kind::NoAction, self.idle - 1, REPEATS)]);
        }
        self.idle = 0;
        let mut seen = Seen::new(turn, results, sources);
        self.repeats = if self.recent.iter().any(|old| old.all == seen.all) { self.repeats + 1 } else { 0 };
        let changed = self.recent.back().is_some_and(|last| last.sources != seen.sources);
        if changed {
            self.returns = if self.recent.iter().any(|old| old.sources == seen.sources) { self.returns + 1 } else { 0 };
            // A write is no failure when the kernel then crashes, but the crash is this turn's error.
            let crash = observation.filter(|observation| !observation.is_sound());
            seen.error =
                seen.error.or(crash.map(|crash| kind_of_error(&format!("{} {}", crash.headline(), crash.diagnosis))));
        }
        let errors = self.recent.iter().filter(|old| seen.error.is_some() && old.error == seen.error).count() + 1;
        if self.recent.len() == WINDOW {
            self.recent.pop_front();
        }
        self.recent.push_back(seen);
        judge([
            (Kind::BackAndForth, if changed { self.returns } else { 0 }, RETURNS),
            (Kind::SameCalls, self.repeats, REPEATS),
            (Kind::SameError, errors, SAME_ERRORS),
        ])
    }
}

fn judge<const N: usize>(counts: [(Kind, usize, (usize, usize)); N]) -> Option<Stall> {
    let stalls = counts.into_iter().filter(|(_, count, (warn, _))| count >= warn);
    let stalls = stalls.map(|(kind, count, (_, stop))| Stall { kind, hopeless: count >= stop });
    stalls.min_by_key(|stall| !stall.hopeless)
}

impl Seen {
    fn new(turn: &Turn, results: &[ToolResult], sources: &Fingerprints) -> Self {
        let sources = text::fingerprint(sources.iter().flat_map(|(name, fingerprint)| [name, fingerprint]));
        let calls = turn.calls.iter().map(|call| {
            let mut arguments = call.arguments.as_object().cloned().unwrap_or_default();
            arguments.remove("why");
            format!("{} {}", call.name, serde_json::Value::Object(arguments))
        });
        let told = results.iter().flat_map(|result| {
            let picture = result.picture.as_ref().map(|(_, png)| text::fingerprint([png]));
            [without_serial_numbers(&result.text), picture.unwrap_or_default()]
        });
        let error = results.iter().rfind(|result| result.failed).map(|result| kind_of_error(&result.text));
        Self { all: text::fingerprint(calls.chain(told).chain([sources.clone()])), sources, error }
    }
}

/// An error is the same when only its line or its address has moved.
fn kind_of_error(message: &str) -> String {
    let words = message.split(|c: char| !c.is_alphanumeric() && c != '_');
    text::fingerprint(
        words.filter(|word| !word.starts_with(|c: char| c.is_ascii_digit()) && !word.starts_with("vm_snapshot_")),
    )
}

/// Leaves out what differs each time: screenshots' names and checkpoints' numbers.
fn without_serial_numbers(result: &str) -> String {
    let mut previous = "";
    let words = result.split_whitespace().filter(|word| {
        let follows_checkpoint = std::mem::replace(&mut previous, word).to_lowercase().ends_with("checkpoint");
        !follows_checkpoint && !word.contains("vm_snapshot_")
    });
    words.collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::llm::ToolCall;

    /// Each turn is its call's argument, its result (an error if it starts with `!`) and the kernel after it.
    fn first_hopeless(turn: impl Fn(usize) -> (String, String, String)) -> Option<(usize, Kind)> {
        let mut stalls = Stalls::default();
        (1..=200).find_map(|number| {
            let (argument, text, kernel) = turn(number);
            let arguments = serde_json::json!({ "text": argument, "why": number });
            let call = ToolCall { id: number.to_string(), name: "tool".into(), arguments, problem: None };
            let result = ToolResult { failed: text.starts_with('!'), text, picture: None };
            let turn = Turn { calls: vec![call], ..Turn::default() };
            let stall = stalls.note(&turn, &[result], &[("kernel.c".into(), kernel)].into(), None);
            stall.filter(|stall| stall.hopeless).map(|stall| (number, stall.kind))
        })
    }

    #[test]
    fn a_cycle_of_calls_is_a_stall_whatever_the_screenshots_are_called() {
        let turn = |n| (format!("{}", n % 3), format!("ok screenshots/vm_snapshot_{n}.png"), String::new());
        assert_eq!(first_hopeless(turn), Some((10, Kind::SameCalls)));
    }

    #[test]
    fn one_error_on_moving_lines_is_a_stall_even_between_other_calls() {
        let result = |n| if n % 2 == 0 { format!("!kernel.c:{n}: x undeclared") } else { "read".into() };
        assert_eq!(first_hopeless(|n| (format!("{n}"), result(n), format!("{n}"))), Some((24, Kind::SameError)));
    }

    #[test]
    fn sources_going_back_and_forth_are_a_stall() {
        let turn = |n| (format!("{n}"), "ok".into(), format!("{}", n % 2));
        assert_eq!(first_hopeless(turn), Some((9, Kind::BackAndForth)));
    }

    #[test]
    fn one_key_pressed_again_and_again_in_a_game_is_none() {
        assert_eq!(first_hopeless(|n| ("<Up>".into(), format!("score {n}"), String::new())), None);
    }
}
