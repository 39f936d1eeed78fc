//! What a kernel was seen to do before its fault, and a changed one does no more.

use super::case::Case;
use super::code::Code;
use super::demands::Run;
use super::losses::{is_way_out, line_now};
use super::source::{Source, Token};
use super::work;
use crate::lab::diagnose::CauseKind;

/// A screen with this many rows may have scrolled.
const FULL_SCREEN_ROWS: usize = 24;
const SHORTEST_MESSAGE: usize = 4;

/// What the machine saw of the unhealthy kernel, and does not see in `run`; or the exception that is now swallowed.
pub(super) fn lost(case: &Case, code: &Code, run: &Run) -> Option<String> {
    let (old, new) = (&case.seen().activity, &run.seen.activity);
    let lost = [
        ("takes interrupts", !old.irqs.is_empty() && new.irqs.is_empty()),
        ("turns paging on", old.paging && !new.paging),
        ("enters long mode", old.long_mode && !new.long_mode),
        ("enters user mode", old.ring3 && !new.ring3),
        ("reads its disk", old.sectors_read > 0 && new.sectors_read == 0),
        ("sends packets", old.frames_sent > 0 && new.frames_sent == 0),
    ];
    if let Some((what, _)) = lost.into_iter().find(|(_, is_lost)| *is_lost) {
        return Some(format!("the kernel no longer {what}"));
    }
    let is_never_meant = [CauseKind::DivideError, CauseKind::InvalidOpcode, CauseKind::ProtectionFault];
    let is_never_meant = case.seen().cause.as_ref().is_some_and(|cause| is_never_meant.contains(&cause.kind));
    if is_never_meant && old.exceptions.keys().any(|vector| new.exceptions.contains_key(vector)) {
        return Some("it hides the exception, which is still raised".into());
    }
    lost_message(case, code, run).map(|message| format!("the kernel no longer prints \"{message}\""))
}

/// A panic is known by its words, so a change that garbles the output would seem to end it.
pub(super) fn still_panics(case: &Case, code: &Code, run: &Run) -> bool {
    let ran = |code: &Code, run: &Run| {
        let reporters = code.items().filter(|(.., item)| item.is_function);
        let mut reporters =
            reporters.filter(|(.., item)| item.names.last().is_some_and(|name| name.to_lowercase().ends_with("panic")));
        reporters.any(|(file, _, item)| run.has_entered(file, &item.lines) == Some(true))
    };
    case.has_given_up() && ran(&case.code, case.failure()) && ran(code, run)
}

/// A text that the kernel printed on its way to the fault.
fn lost_message(case: &Case, code: &Code, run: &Run) -> Option<String> {
    let (failure, fault) = (case.failure(), case.turn_of_the_fault()?);
    let has_scrolled = run.seen.screen.as_ref().is_some_and(|screen| screen.text.lines().count() >= FULL_SCREEN_ROWS);
    let (before, after) = (if has_scrolled { failure.seen.serial.clone() } else { failure.output() }, run.output());
    // A string that is only a name may happen to stand inside some line, such as the panic's.
    let was_printed = |text: &str| {
        before.lines().any(|line| line.trim_start().starts_with(text)) && !failure.seen.diagnosis.contains(text)
    };
    let screen = run.seen.screen.as_ref().map_or("", |screen| &screen.text);
    let is_legible =
        code.files().flat_map(|(_, source)| &source.tokens).filter_map(message).any(|text| screen.contains(text));
    // A kernel that gets further may clear its screen, or write over it.
    let is_covered = |file: &str, source: &Source, token: &Token, text: &str| {
        let now = code.get(file).and_then(|new| line_now(source, new, token));
        is_legible && !failure.seen.serial.contains(text) && now.is_some_and(|now| run.has_run(file, now) == Some(true))
    };
    let mut earlier = failure.coverage.ran().filter(|(.., turn)| *turn < fault);
    earlier.find_map(|(file, number, _)| {
        let (source, line) = (case.code.get(file)?, (number as usize).checked_sub(1)?);
        let tokens = source.tokens_at(line);
        let open = tokens.iter().filter(|_| work::tests(tokens) == 0 && !is_way_out(source, line));
        open.filter_map(|token| Some((token, message(token)?)))
            .find(|(token, text)| was_printed(text) && !after.contains(text) && !is_covered(file, source, token, text))
            .map(|(_, text)| text.to_owned())
    })
}

/// A string up to its first format or escape, if that is long enough to be known again.
fn message(token: &Token) -> Option<&str> {
    Some(token.quoted()?.split(['%', '\\', '{']).next()?.trim()).filter(|text| text.len() >= SHORTEST_MESSAGE)
}
