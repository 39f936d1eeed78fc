//! A kernel that hangs in a loop over its own variables. That is work gone wrong, and no wait, so a mend must finish it.

use super::case::Case;
use super::code::{Code, Line};
use super::demands::Run;
use super::source::Token;
use super::{telling, work};
use crate::lab::diagnose::Ailment;

/// Why the changed kernel has not finished that work. The first run is of the boot that failed.
pub(super) fn unfinished(case: &Case, code: &Code, runs: &[Run]) -> Option<String> {
    let hang = case.seen().location.as_ref().filter(|_| case.seen().ailment() == Some(Ailment::Hangs))?;
    // With interrupts on, it looks like a wait.
    let now = runs[0].seen.location.as_ref().filter(|now| now.function == hang.function);
    if let Some((file, line)) = now.and_then(|now| code.line_of(now)).filter(|line| is_in_such_a_loop(code, line)) {
        return Some(format!("the kernel still spins at {file}:{}", line + 1));
    }
    let (file, line) = case.code.line_of(hang).filter(|line| is_in_such_a_loop(&case.code, line))?;
    let name = case.code.get(&file)?.function_at(line)?.names.last()?;
    let (.., function) = code.declaring(name).find(|(own, _, item)| *own == file && item.is_function)?;
    let known = runs.iter().filter_map(|run| run.has_entered(&file, &function.lines));
    (known.max() == Some(false)).then(|| format!("it skips work: `{name}`, in which the kernel hung, no longer runs"))
}

fn is_in_such_a_loop(code: &Code, (file, line): &Line) -> bool {
    let Some(source) = code.get(file) else { return false };
    let Some(function) = source.function_at(*line) else { return false };
    let depth = |line: usize| telling::indentation(&source.lines[line]).len();
    let end =
        |head: usize| (head + 1..source.lines.len()).find(|at| source.says_something(*at) && depth(*at) <= depth(head));
    let is_a_head = |head: &usize| work::count(source.tokens_at(*head), &["while", "for"]) > 0;
    let heads = (function.lines.start..=*line).rev().filter(is_a_head);
    let mut loops = heads.map(|head| head..end(head).unwrap_or(source.lines.len()));
    let is_shared =
        |token: &Token| token.text.contains(char::is_lowercase) && code.declaring(&token.text).next().is_some();
    loops.find(|lines| lines.contains(line)).map(|lines| source.tokens_in(lines)).is_some_and(|tokens| {
        work::calls(tokens).next().is_none()
            && !tokens.iter().filter(|token| token.is_name()).any(is_shared)
            && work::count(tokens, &work::STORES) > 0
    })
}
