//! `fix`: the failure is the goal. The host finds the place, a model fills it, and only a true mend is kept.

mod advice;
mod asking;
mod blame;
mod case;
mod change;
mod closing;
mod code;
mod conduct;
mod demands;
mod fitting;
mod lead;
mod losses;
mod meaning;
mod names;
mod opening;
mod progress;
mod prompt;
mod proofreading;
mod ranking;
mod replies;
mod source;
mod spinning;
mod supplanting;
mod telling;
mod tricks;
mod verdict;
mod work;

use anyhow::Result;

use super::tools::Finished;
use super::workbench::Workbench;
use crate::base::config::Proof;
use crate::base::error::{refusal, refuse};
use crate::base::text;
use crate::lab::Observation;
use crate::proof::{Check, Proved, Whose};
use crate::record::event::{Span, Summary, Suspect};
use verdict::Verdict;

pub(crate) use case::Case;
pub(crate) use demands::{Demand, reproduce};
pub(crate) use lead::{Model, Server, lead};
pub(crate) use replies::FOLDER as REPLIES;
pub(crate) use telling::briefing;

/// What `bench --repair --replay` can switch off, to measure its worth.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub(crate) enum Mechanism {
    Cause,
    Backtrace,
    Words,
    Flow,
    Coverage,
    History,
    Narrowing,
    Holes,
    Gaps,
    AnyLine,
    Proofreading,
    Belief,
    Advice,
    Undoing,
    Fitting,
    Reading,
    Losses,
    Variants,
}

impl Mechanism {
    /// Those that rank places. The others make and judge candidates.
    pub(crate) const RANKING: [Self; 7] =
        [Self::Cause, Self::Backtrace, Self::Words, Self::Flow, Self::Coverage, Self::History, Self::Narrowing];
}

/// Examines the kernel that the run began with, and puts its failure on the record.
pub(crate) fn begin(bench: &mut Workbench, hint: &str, off: &[Mechanism]) -> Result<Case> {
    let start = bench.draft.before_the_goal()?.ok_or_else(|| refusal!("there are no sources to mend"))?;
    let Some(case) = Case::open(bench, start, hint, off)? else {
        refuse!(
            "the failure did not come again, so there is nothing to mend. Look for a --seed with which `try` fails."
        );
    };
    bench.show(case.seen())?;
    telling::notes(&case).into_iter().try_for_each(|note| bench.events.inform(note))?;
    Ok(case)
}

/// Judges the present sources, for a model that edits them itself. Else why they are no mend, and the boot that says so.
pub(crate) fn finish(
    bench: &mut Workbench,
    case: &Case,
    answer: String,
) -> Result<Result<Finished, (String, Option<Observation>)>> {
    let (revision, mut code) = (bench.draft.revision()?, case.code.clone());
    revision
        .sources
        .texts()
        .filter(|(name, _)| crate::project::is_code(name))
        .for_each(|(name, text)| code.put(name, text));
    Ok(match verdict::judge(bench, case, &code, &revision)? {
        Verdict::Mends => grant(bench, case, answer)?.map_err(|seen| (case.demands[0].0.complaint(&seen), Some(seen))),
        Verdict::Fails(why, seen) | Verdict::GetsFurther(why, seen) => {
            bench.show(&seen)?;
            Err((why, Some(*seen)))
        }
        Verdict::Refused(why) => Err((format!("{why}. Mend the cause, and keep all that the kernel does"), None)),
    })
}

/// The present sources have been judged a mend.
fn grant(bench: &mut Workbench, case: &Case, answer: String) -> Result<Result<Finished, Observation>> {
    let demand = &case.demands[0].0;
    let kept = match bench.spec.kept.len() {
        0 => String::new(),
        1 => " It passes the kept check.".into(),
        count => format!(" It passes all {count} kept checks."),
    };
    let reason = format!("The boot that failed now passes, and nothing that the kernel did was seen to be lost.{kept}");
    let check = Check::of(&bench.spec.goal, demand.steps.clone());
    let (by, outdated, saw) = ((!check.is_empty()).then_some(Whose::User), Vec::new(), Vec::new());
    let proved = Proved { proof: Proof::Checks, by, check, reason, outdated, saw };
    Ok(bench.grant_mend(&demand.trial(), proved)?.map(|granted| Finished { granted, answer }))
}

impl Case {
    /// Adds what was wrong, and where it was looked for.
    pub(crate) fn sum_up(&self, summary: Summary) -> Summary {
        let span = |(file, lines): (String, std::ops::Range<usize>)| Span {
            file,
            first_line: lines.start + 1,
            last_line: lines.end,
        };
        let suspect = |place: &case::Place| Suspect {
            span: span((place.file.clone(), place.lines.clone())),
            declarations: place.declarations.iter().cloned().map(span).collect(),
        };
        let cause = Some(text::one_line(&telling::cause(self), 600));
        // The failure is the goal, and has no parts.
        Summary { cause, parts: Vec::new(), places: self.places.iter().map(suspect).collect(), ..summary }
    }
}
