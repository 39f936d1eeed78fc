//! A kernel that no longer fails because it stops before it comes to the fault. With interrupts on, that looks like a wait.

use super::case::Case;
use super::code::Code;
use super::demands::Run;
use super::source::Item;

/// Why the boot that failed has not got further: it runs no line for the first time, and one function less.
pub(super) fn falls_short(case: &Case, code: &Code, run: &Run) -> Option<String> {
    let (failure, fault) = (case.failure(), turn_of_the_failure(case)?);
    if run.coverage.ran().next().is_none() || runs_a_new_line(case, code, run) {
        return None;
    }
    let is_left_out = |file: &str, name: &str| {
        let now = code.declaring(name).filter(|(own, _, item)| *own == file && item.is_function);
        now.filter_map(|(.., item)| run.has_entered(file, &item.lines)).max() == Some(false)
    };
    let has_run_before = |file: &str, function: &Item| {
        function.lines.clone().filter_map(|line| failure.turn(file, line)).any(|turn| turn < fault)
    };
    let functions = case.code.items().filter(|(file, _, item)| item.is_function && has_run_before(file, item));
    let mut names = functions.filter_map(|(file, _, item)| Some((file, item.names.last()?)));
    let (_, name) = names.find(|(file, name)| is_left_out(file, name))?;
    Some(format!("it skips work: the kernel stops sooner than it did, and `{name}` no longer runs"))
}

/// An optimiser may leave no trace of a panic's caller.
fn turn_of_the_failure(case: &Case) -> Option<usize> {
    let reported =
        case.reporter().and_then(|(file, lines)| lines.filter_map(|at| case.failure().turn(&file, at)).min());
    case.turn_of_the_fault().or(reported)
}

/// One that the change has not written, in a function that ran before. Any other may be a handler that a wait lets in.
fn runs_a_new_line(case: &Case, code: &Code, run: &Run) -> bool {
    let (failure, undoing) = (case.failure(), code.edits_to(&case.code));
    run.coverage.ran().any(|(file, number, _)| {
        let line = (number as usize).saturating_sub(1);
        let before = Vec::from_iter(undoing.iter().filter(|edit| edit.file == file && edit.lines.start <= line));
        !before.iter().any(|edit| edit.lines.contains(&line)) && {
            let old = before.iter().fold(line, |line, edit| line + edit.new.len() - edit.lines.len());
            let around = case.code.get(file).and_then(|own| own.function_at(old)).map_or(0..0, |own| own.lines.clone());
            failure.has_run(file, old) == Some(false) && failure.has_entered(file, &around) == Some(true)
        }
    })
}
