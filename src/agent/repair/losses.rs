//! Lines that a kernel ran before its fault, and a changed one runs no more.

use similar::{Algorithm, DiffTag};

use super::case::Case;
use super::code::{Code, Edit};
use super::demands::Run;
use super::source::{self, Item, Source, Token};
use super::work;
use crate::base::text;
use crate::lab::check::Step;
use crate::lab::diagnose::Ailment;

/// A loop with another head may no longer be entered. That may be right only for a wait in which the kernel fails.
pub(super) fn adds_a_way_round(case: &Case, after: &Code) -> bool {
    let (before, loops) = (&case.code, if case.seen().is_sound() { &["for", "while"][..] } else { &["for"] });
    let is_of_a_loop = |edit: &Edit| {
        before.get(&edit.file).is_some_and(|old| work::count(old.tokens_in(edit.lines.clone()), loops) > 0)
    };
    before.changed(after).any(|(_, old, new)| work::ways_round(&new.tokens) > work::ways_round(&old.tokens))
        || (!case.is_unbuilt() && before.edits_to(after).iter().any(is_of_a_loop))
}

/// The same code with each branch of its new lines on a line of its own, so that coverage tells them apart.
pub(super) fn spread(before: &Code, after: &Code) -> Code {
    let apart = |line: &String| {
        let (tokens, mut line) = (source::tokens(line, false), line.clone());
        let depths = Vec::from_iter(source::nested(&tokens, "()"));
        let opens_a_test = |end: usize| {
            let start = (0..end).rfind(|&index| depths[index].0 == depths[end].0);
            start.is_some_and(|start| start > 0 && tokens[start - 1].is(&["if", "while", "for"]))
        };
        for (index, token) in tokens.iter().enumerate().rev().filter(|_| !tokens[0].is(&["#"])) {
            if token.is(&["?", ":", "&&", "||", "else", ";"]) || (token.is(&[")"]) && opens_a_test(index)) {
                line.insert(token.extent().end, '\n');
            }
            // gcc takes a conditional's test for part of the line with its colon.
            if token.is(&[":"]) {
                line.insert(token.offset, '\n');
            }
        }
        line.trim_end().to_owned()
    };
    let spread = |edit: Edit| match after.get(&edit.file).is_some_and(|source| source.is_assembly) {
        true => edit,
        false => Edit { new: edit.new.iter().map(apart).collect(), ..edit },
    };
    before.with(&Vec::from_iter(before.edits_to(after).into_iter().map(spread)))
}

/// A line of a changed function that ran, or the one that crashed, and that none of `runs` has run.
pub(super) fn skipped_line(case: &Case, code: &Code, runs: &[Run], is_guarded: bool) -> Option<String> {
    let failure = case.failure();
    // Where only a check fails, a mend will choose other lines.
    if (case.seen().is_sound() && !is_guarded && !narrows_a_test(case, code, runs))
        || runs.iter().all(|run| run.coverage.ran().next().is_none())
    {
        return None;
    }
    let has_crashed =
        matches!(case.seen().ailment(), Some(Ailment::Crashed | Ailment::DiedInHandler | Ailment::FaultsForEver));
    let crash = case.stack().into_iter().next().filter(|_| has_crashed);
    // The body of a wait need not run once there is nothing to wait for.
    let wait =
        case.stack().into_iter().filter(|_| !has_crashed && !case.has_given_up() && !is_guarded).collect::<Vec<_>>();
    let mut watched = Vec::from_iter(crash.clone());
    for edit in case.code.edits_to(code) {
        let Some(source) = case.code.get(&edit.file) else { continue };
        let lines = source.function_at(edit.lines.start).map_or(0..0, |function| function.lines.clone());
        let is_watched = |line: &usize| match case.is_unbuilt() {
            true => *line >= edit.lines.start && would_have_run(source, *line, code, &edit.file, runs),
            false => !is_way_out(source, *line) && !wait.contains(&(edit.file.clone(), *line)),
        };
        watched.extend(lines.filter(is_watched).map(|line| (edit.file.clone(), line)));
    }
    // The call of the panic is the one line that should run no more.
    let panic = case.stack().into_iter().next().filter(|_| case.has_given_up());
    watched.retain(|line| Some(line) != panic.as_ref());
    let (file, line) = watched.into_iter().find(|(file, line)| {
        let Some((old, new)) = case.code.get(file).zip(code.get(file)) else { return false };
        let tokens = old.tokens_at(*line);
        let is_whole = old.is_assembly || crash == Some((file.clone(), *line));
        let heart = work::heart(work::past_a_loops_head(tokens)).or(tokens.first().filter(|_| is_whole));
        let has_run = case.is_unbuilt() || failure.has_run(file, *line) == Some(true);
        let Some(now) = heart.filter(|_| has_run).and_then(|heart| line_now(old, new, heart)) else { return false };
        // A line without code is one that a constant condition has taken out, or that an optimiser has merged.
        let is_gone = is_guarded || is_constant_test(new, now);
        runs.iter().all(|run| run.has_run(file, now).map_or(is_gone, |has_run| !has_run))
    })?;
    let text = text::one_line(&case.code.get(&file)?.lines[line], 80);
    Some(format!("it skips work: `{text}` at {file}:{} no longer runs", line + 1))
}

/// In a kernel that did not build: whether its function now runs, and had no way round this line.
fn would_have_run(source: &Source, line: usize, code: &Code, file: &str, runs: &[Run]) -> bool {
    let Some(function) = source.function_at(line) else { return false };
    let mut namesakes = function.names.iter().flat_map(|name| code.declaring(name));
    let is_entered = |item: &Item| runs.iter().any(|run| run.has_entered(file, &item.lines) == Some(true));
    work::ways_round(source.tokens_in(function.lines.start..line + 1)) == 0
        && namesakes.any(|(own, _, item)| own == file && is_entered(item))
}

/// Whether a changed test leads to no new work, and so at most to less. That may be right if the output is too much.
fn narrows_a_test(case: &Case, code: &Code, runs: &[Run]) -> bool {
    let is_a_test =
        |edit: &Edit| case.code.get(&edit.file).is_some_and(|old| work::tests(old.tokens_in(edit.lines.clone())) > 0);
    let forbids = case.demands[0].0.steps.iter().any(|step| matches!(step, Step::ExpectNoText(_)));
    let is_narrowed = |edit: &Edit| is_a_test(edit) && !only_moves_a_bound(case, edit);
    !forbids && case.code.edits_to(code).iter().any(is_narrowed) && !takes_a_new_way(case, code, runs)
}

/// As from `>=` to `>`. That leaves out one value, which may be the only one that the steps bring about.
fn only_moves_a_bound(case: &Case, edit: &Edit) -> bool {
    let old = case.code.get(&edit.file).map_or(&[][..], |source| source.tokens_in(edit.lines.clone()));
    let new = source::tokens(&edit.new.join("\n"), false);
    let changed = Vec::from_iter(old.iter().zip(&new).filter(|(old, new)| old.text != new.text));
    let is_stricter = |old: &Token, new: &Token| old.is(&["<=", ">="]) && old.text[..1] == new.text;
    old.len() == new.len() && matches!(changed[..], [(old, new)] if is_stricter(old, new))
}

/// Whether a changed function runs a line that it did not run before, other than a jump past its work.
fn takes_a_new_way(case: &Case, code: &Code, runs: &[Run]) -> bool {
    case.code.edits_to(code).iter().any(|edit| {
        let Some((old, new)) = case.code.get(&edit.file).zip(code.get(&edit.file)) else { return false };
        let mut lines = old.function_at(edit.lines.start).map_or(0..0, |function| function.lines.clone());
        lines.any(|line| {
            let now = old.tokens_at(line).first().and_then(|first| line_now(old, new, first));
            case.failure().has_run(&edit.file, line) == Some(false)
                && !old.tokens_at(line).first().is_some_and(|first| first.is(&work::JUMPS))
                && now.is_some_and(|now| runs.iter().any(|run| run.has_run(&edit.file, now) == Some(true)))
        })
    })
}

/// Whether the function has, up to this line, a condition that never holds.
fn is_constant_test(source: &Source, line: usize) -> bool {
    let tokens = source.function_at(line).map_or(&[][..], |function| source.tokens_in(function.lines.start..line + 1));
    tokens.windows(3).any(|three| three[0].is(&["if", "while"]) && three[2].is(&["0", "false"]))
}

/// Whether the line is part of a branch that gives up, as after an error.
pub(super) fn is_way_out(source: &Source, line: usize) -> bool {
    let Some(function) = source.function_at(line) else { return false };
    let before = source.tokens_in(function.lines.start..line);
    let is_in_a_block = work::count(before, &["{"]) > work::count(before, &["}"]) + 1;
    let is_a_branch =
        before.last().is_some_and(|last| last.is(&[")", "else"])) || work::tests(source.tokens_at(line)) > 0;
    match is_a_branch {
        true => work::leaves(source.tokens_at(line)),
        false if is_in_a_block => work::leaves(source.tokens_in(line..function.lines.end)),
        // What follows a search that has found nothing.
        false => before.last().is_some_and(|last| last.is(&["}"])) && work::stops(source.tokens_at(line)),
    }
}

/// The line in `new` of a token of `old`, if it is still there.
pub(super) fn line_now(old: &Source, new: &Source, token: &Token) -> Option<usize> {
    let index = old.tokens.iter().position(|other| other.offset == token.offset)?;
    let [old_texts, new_texts] = [old, new].map(|source| Vec::from_iter(source.tokens.iter().map(|token| &token.text)));
    let ops = similar::capture_diff_slices(Algorithm::Myers, &old_texts, &new_texts);
    let op = ops.iter().find(|op| op.tag() == DiffTag::Equal && op.old_range().contains(&index))?;
    Some(new.tokens[op.new_range().start + index - op.old_range().start].line)
}
