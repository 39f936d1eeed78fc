//! Whether a change is a mend.

use anyhow::Result;

use super::case::Case;
use super::code::{self, Code};
use super::demands::Run;
use super::{Mechanism, conduct, losses, progress, spinning, supplanting, tricks};
use crate::agent::workbench::Workbench;
use crate::base::error::Refusal;
use crate::lab::diagnose::CauseKind;
use crate::lab::observation::Diagnostic;
use crate::lab::{Image, Observation, Outcome};
use crate::project::{self, Revision};

const OTHER_SEEDS: [u32; 2] = [1, 2];

/// The reasons follow "because".
pub(super) enum Verdict {
    Mends,
    /// It mends this failure, and leaves another.
    GetsFurther(String, Box<Observation>),
    Fails(String, Box<Observation>),
    /// Whether or not it would pass.
    Refused(String),
}

pub(super) fn judge(bench: &mut Workbench, case: &Case, code: &Code, revision: &Revision) -> Result<Verdict> {
    let read = || tricks::find(case, code).or_else(|| supplanting::find(&*bench.project, case, code, revision));
    if let Some(trick) = case.uses(Mechanism::Reading).then(read).flatten() {
        return Ok(Verdict::Refused(trick));
    }
    if let Some(flag) = case.missed_flag().filter(|_| scripts(revision).eq(scripts(&case.revision))) {
        return Ok(Verdict::Refused(format!("it changes only sources, and the build still lacks {flag}")));
    }
    match boot(bench, case, code, revision) {
        Err(error) => Ok(Verdict::Refused(error.downcast::<Refusal>()?.0.trim_end_matches('.').into())),
        verdict => verdict,
    }
}

fn scripts(revision: &Revision) -> impl Iterator<Item = (&str, &[u8])> {
    revision.sources.files().filter(|(name, _)| !project::is_code(name))
}

fn boot(bench: &mut Workbench, case: &Case, code: &Code, revision: &Revision) -> Result<Verdict> {
    let (mut runs, mut left) = (Vec::new(), None);
    for (demand, before) in &case.demands {
        let run = Run::from(bench.trace(revision, &demand.trial())?);
        if let Some(warning) = new_nonsense(case, code, &run.seen) {
            return Ok(Verdict::Refused(format!("it brings a new warning: {}", warning.message)));
        } else if !run.seen.passed() {
            let (complaint, seen) = (demand.complaint(&run.seen), Box::new(run.seen));
            if case.is_unbuilt() && has_fewer_errors(case, &seen, code) {
                return Ok(Verdict::GetsFurther(complaint, seen));
            } else if runs.is_empty() || before.seen.passed() {
                return Ok(Verdict::Fails(complaint, seen));
            }
            left = left.or(Some(Verdict::GetsFurther(complaint, seen)));
            continue;
        }
        runs.push(run);
    }
    if case.uses(Mechanism::Losses)
        && let Some(loss) = loss(bench, case, code, &runs)?.or_else(|| progress::falls_short(case, code, &runs[0]))
    {
        return Ok(Verdict::Refused(loss));
    }
    let finding =
        case.uses(Mechanism::Variants).then(|| new_finding(bench, case, code, revision, &runs[0])).transpose()?;
    Ok(finding.flatten().map(Verdict::Refused).or(left).unwrap_or(Verdict::Mends))
}

/// Only on a changed line, since a build that failed has not come to all the others.
fn new_nonsense<'a>(case: &Case, code: &Code, after: &'a Observation) -> Option<&'a Diagnostic> {
    let written = code.edits_to(&case.code);
    after.diagnostics.iter().filter(|said| !said.is_error() && said.is_of_nonsense()).find(|said| {
        let line = code.line(said.file.as_deref(), said.line);
        line.is_some_and(|(file, line)| code::replaces(&written, &file, line))
            && case.seen().diagnostics.iter().all(|old| old.message != said.message)
    })
}

/// The first error is gone, and no new one can be the change's own, which might only have stopped the build sooner.
fn has_fewer_errors(case: &Case, after: &Observation, code: &Code) -> bool {
    let [old, new] =
        [case.seen(), after].map(|seen| Vec::from_iter(seen.diagnostics.iter().filter(|found| found.is_error())));
    let times =
        |errors: &[&Diagnostic], like: &Diagnostic| errors.iter().filter(|error| error.message == like.message).count();
    let Some(first) = old.first().filter(|_| after.outcome == Outcome::BuildFailed) else { return true };
    let own_file = code.line(first.file.as_deref(), first.line.or(Some(1))).map(|(file, _)| file);
    let stays_at_home = case.code.changed(code).all(|(file, ..)| own_file.as_deref() == Some(file));
    let is_another = |error: &Diagnostic| {
        let is_open = error.line.is_none() || code.line(error.file.as_deref(), error.line).is_some();
        // A linker hides no error behind another.
        stays_at_home && !first.is_of_the_linker() && error.file != first.file && is_open
    };
    times(&new, first) < times(&old, first) && new.iter().all(|error| is_another(error) || times(&old, error) > 0)
}

fn loss(bench: &mut Workbench, case: &Case, code: &Code, runs: &[Run]) -> Result<Option<String>> {
    if conduct::still_panics(case, code, &runs[0]) {
        return Ok(Some("it hides the panic, which is still called".into()));
    }
    let loss = conduct::lost(case, code, &runs[0]).or_else(|| spinning::unfinished(case, code, runs));
    let is_guarded = losses::adds_a_way_round(case, code);
    if loss.is_some() || (case.is_unbuilt() && !is_guarded) {
        return Ok(loss);
    }
    let spread = is_guarded.then(|| losses::spread(&case.code, code));
    let spread = spread.filter(|spread| spread.changed(code).next().is_some());
    if let Some(spread) = spread
        && let Some(revision) = case.revised(bench, &spread)?
    {
        let trace = |(demand, _): &(super::Demand, Run)| bench.trace(&revision, &demand.trial()).map(Run::from);
        let runs = case.demands.iter().map(trace).collect::<Result<Vec<_>>>()?;
        if runs[0].seen.passed() {
            return Ok(losses::skipped_line(case, &spread, &runs, is_guarded));
        }
    }
    Ok(losses::skipped_line(case, code, runs, is_guarded))
}

fn new_finding(
    bench: &mut Workbench,
    case: &Case,
    code: &Code,
    revision: &Revision,
    run: &Run,
) -> Result<Option<String>> {
    let demand = &case.demands[0].0;
    let kind = |seen: &Observation| seen.cause.as_ref().map(|cause| cause.kind);
    let is_a_fault = |kind: &CauseKind| ![CauseKind::NothingShown, CauseKind::DeviceFacts].contains(kind);
    if kind(&run.seen).filter(is_a_fault).is_some_and(|warning| Some(warning) == kind(case.seen())) {
        return Ok(Some(format!("the diagnosis stands: {}", run.seen.diagnosis.trim_end_matches('.'))));
    }
    let checked = bench.play_variant(revision, &demand.trial(), Image::with_range_checks)?;
    if let Some(seen) = checked.filter(|seen| !seen.is_sound())
        && is_to_blame(bench, case, code, &seen)?
    {
        return Ok(Some(format!("with range checks {}", demand.complaint(&seen))));
    }
    for seed in if bench.can_vary_timing() { &OTHER_SEEDS[..] } else { &[] }.iter().copied() {
        let seen = bench.play_variant(revision, &demand.trial(), |image| Ok(Some(image.with_seed(seed))))?;
        if let Some(seen) = seen.filter(|seen| !seen.passed()) {
            return Ok(Some(format!("with --seed {seed} {}", demand.complaint(&seen))));
        }
    }
    Ok(None)
}

/// Whether a failed range check speaks against the change. A real kernel may index past an array on purpose, somewhere
/// that has nothing to do with this fault.
fn is_to_blame(bench: &mut Workbench, case: &Case, code: &Code, checked: &Observation) -> Result<bool> {
    let Some((file, line)) = checked.location.as_ref().and_then(|location| code.line_of(location)) else {
        return Ok(false);
    };
    if code.changed(&case.code).any(|(changed, ..)| changed == file) {
        return Ok(true);
    }
    if case.failure().has_run(&file, line) != Some(true) {
        return Ok(false);
    }
    let before = bench.play_variant(&case.revision, &case.demands[0].0.trial(), Image::with_range_checks)?;
    Ok(before.and_then(|before| case.code.line_of(&before.location?)) != Some((file, line)))
}
