//! A failing kernel, and all that boots can tell about it.

use std::ops::Range;

use anyhow::Result;

use super::Mechanism;
use super::code::{self, Code, Edit, Line};
use super::demands::{Demand, Run};
use super::work;
use crate::agent::workbench::Workbench;
use crate::lab::diagnose::Ailment;
use crate::lab::observation::Diagnostic;
use crate::lab::{Observation, Outcome};
use crate::project::Revision;

#[derive(Clone)]
pub(crate) struct Case {
    pub(super) revision: Revision,
    pub(super) code: Code,
    /// Each with how this kernel fares. The first is the one that is being mended.
    pub(super) demands: Vec<(Demand, Run)>,
    /// Boots of this kernel that passed.
    pub(super) passing: Vec<Run>,
    pub(super) change: Option<Change>,
    /// The likeliest first.
    pub(super) places: Vec<Place>,
    /// Too unlikely to be named or asked about, but proofreading is cheap.
    pub(super) far_places: Vec<Place>,
    pub(super) hint: String,
    pub(super) off: Vec<Mechanism>,
}

/// What has changed since the kernel last passed, or else since it was last saved.
#[derive(Clone)]
pub(super) struct Change {
    /// As in `commit 1a2b3c4`.
    pub(super) since: String,
    /// With `undoing`, the failing boot passes.
    pub(super) has_passed: bool,
    pub(super) undoing: Vec<Edit>,
    /// The same before they were narrowed.
    pub(super) whole: Vec<Edit>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Place {
    pub(super) file: String,
    pub(super) lines: Range<usize>,
    /// Its lines of code, the likeliest first.
    pub(super) suspects: Vec<usize>,
    /// What it uses. They are shown with it, and may be changed like it.
    pub(super) declarations: Vec<(String, Range<usize>)>,
    /// Its lines of code and those of its declarations, the likeliest first.
    pub(super) holes: Vec<Line>,
    pub(super) score: f64,
}

impl Place {
    /// Its declarations, and then itself.
    pub(super) fn shown(&self) -> impl Iterator<Item = (String, Range<usize>)> {
        self.declarations.iter().cloned().chain([(self.file.clone(), self.lines.clone())])
    }
}

impl Case {
    pub(super) fn uses(&self, mechanism: Mechanism) -> bool {
        !self.off.contains(&mechanism)
    }

    /// The edits with which the failing boot passes again.
    pub(super) fn undoing(&self) -> &[Edit] {
        self.change.as_ref().filter(|change| change.has_passed).map_or(&[], |change| &change.undoing)
    }

    /// The same if they are few enough to be a slip, rather than the user's new work.
    pub(super) fn small_undoing(&self) -> Option<&[Edit]> {
        const MOST_LINES: usize = 4;
        let lines: usize = self.undoing().iter().map(|edit| edit.lines.len().max(edit.new.len())).sum();
        (1..=MOST_LINES).contains(&lines).then(|| self.undoing())
    }

    /// Whether the failing boot passes with this line as it was.
    pub(super) fn has_changed(&self, file: &str, line: usize) -> bool {
        code::replaces(self.undoing(), file, line)
    }

    pub(super) fn failure(&self) -> &Run {
        &self.demands[0].1
    }

    pub(crate) fn seen(&self) -> &Observation {
        &self.failure().seen
    }

    pub(super) fn is_unbuilt(&self) -> bool {
        self.seen().outcome == Outcome::BuildFailed
    }

    /// The one that stops the build.
    pub(super) fn error(&self) -> Option<&Diagnostic> {
        self.seen().diagnostics.iter().find(|found| found.is_error())
    }

    /// The flag for which no source can make up. A stack protector can be given its function only if its secret is a
    /// variable: any other reads thread data that a kernel lacks.
    pub(super) fn missed_flag(&self) -> Option<&'static str> {
        const SECRET: &str = "__stack_chk_guard";
        self.error()?.missed_flag().filter(|_| !self.misses(SECRET) && self.code.mentions(SECRET) == 0)
    }

    pub(super) fn misses(&self, symbol: &str) -> bool {
        self.seen().diagnostics.iter().any(|said| said.missed_symbol() == Some(symbol))
    }

    /// When the line of the fault first ran, among all lines. `None` for a kernel that only fails a check.
    pub(super) fn turn_of_the_fault(&self) -> Option<usize> {
        let (file, line) = self.stack().into_iter().next().filter(|_| !self.seen().is_sound())?;
        self.failure().turn(&file, line)
    }

    /// This kernel with other code. `None` if that may not be written.
    pub(super) fn revised(&self, bench: &Workbench, code: &Code) -> Result<Option<Revision>> {
        let Some(files) = self.code.bytes_of(code, &*bench.project, &self.revision)? else { return Ok(None) };
        let with = |revision: Revision, (name, bytes): (String, _)| revision.with(&name, Some(bytes));
        Ok(bench.may_try(&files)?.then(|| files.into_iter().fold(self.revision.clone(), with)))
    }

    /// Where the diagnosis says that the fault was made.
    pub(super) fn cause(&self) -> Option<Line> {
        self.seen().cause.as_ref().and_then(|cause| self.code.line(cause.file.as_deref(), cause.line))
    }

    /// Whether the kernel itself has given up, by a panic or a failure code.
    pub(super) fn has_given_up(&self) -> bool {
        matches!(self.seen().ailment(), Some(Ailment::Panicked | Ailment::FailureCode))
    }

    /// The lines of the kernel's own code that were running, nearest first. Those that only report a panic are left out.
    pub(super) fn stack(&self) -> Vec<Line> {
        let frames = self.seen().location.iter().chain(&self.seen().backtrace);
        let frames = Vec::from_iter(frames.filter_map(|frame| self.code.line_of(frame)));
        let caller = frames.iter().position(|frame| Some(frame) == self.cause().as_ref());
        let reporting = if self.has_given_up() { caller.unwrap_or(1) } else { 0 };
        frames.into_iter().skip(reporting).collect()
    }

    /// The call of the panic, and the test before it.
    pub(super) fn assertion(&self) -> Option<(String, Range<usize>)> {
        let call = self.line_with_the_panics_words().or_else(|| self.stack().into_iter().next());
        let (file, line) = call.filter(|_| self.has_given_up())?;
        let source = self.code.get(&file)?;
        let test = (line.saturating_sub(2)..=line).rfind(|line| work::tests(source.tokens_at(*line)) > 0);
        Some((file, test.unwrap_or(line)..line + 1))
    }

    /// An optimiser may leave no trace of the caller. Of several such lines, it is the one with the longest text.
    fn line_with_the_panics_words(&self) -> Option<Line> {
        const SHORTEST_TEXT: usize = 6;
        let (said, reporter) = (self.seen().diagnosis.split_once("It says")?.1, self.reporter());
        let texts = self.code.files().flat_map(|(file, source)| {
            let calls = source.tokens.windows(3).filter(|three| work::stops(&three[..1]) && three[1].is(&["("]));
            calls.filter_map(move |three| Some((three[2].quoted()?.split(['%', '\\']).next()?, file, three[2].line)))
        });
        let is_outside = |file: &str, line| reporter.as_ref().is_none_or(|own| own.0 != file || !own.1.contains(line));
        let own = texts.filter(|(text, ..)| text.len() >= SHORTEST_TEXT && said.contains(text));
        let own = Vec::from_iter(own.map(|(text, file, line)| (text.len(), (file.to_owned(), line))));
        let stack = self.stack();
        let open = own.iter().filter(|(_, (file, line))| is_outside(file, line));
        open.max_by_key(|(length, line)| (stack.contains(line), *length)).map(|(_, line)| line.clone())
    }

    /// The function that reports a panic.
    pub(super) fn reporter(&self) -> Option<(String, Range<usize>)> {
        let (file, line) = self.code.line_of(self.seen().location.as_ref().filter(|_| self.has_given_up())?)?;
        let lines = self.code.get(&file)?.function_at(line)?.lines.clone();
        let is_caller = self.cause().is_some_and(|(own, line)| own == file && lines.contains(&line));
        (!is_caller).then_some((file, lines))
    }
}
