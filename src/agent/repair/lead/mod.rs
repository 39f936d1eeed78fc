//! Leads a small model from place to place. Its candidates are booted as revisions, and only a mend is written.

mod questioning;

use std::collections::BTreeSet;

use anyhow::Result;

use super::asking::{self, Question};
use super::case::Case;
use super::code::{Code, Edit};
use super::proofreading::{ROUNDS, Round};
use super::verdict::{self, Verdict};
use super::{Mechanism, advice, fitting, telling};
use crate::agent::workbench::Workbench;
use crate::agent::{Ending, Tally};
use crate::base::error::Refusal;
use crate::base::{cancel, text};
use crate::lab::Outcome;
use crate::model::llm::{Piece, Plain, Reply, Request, Usage};
use crate::project::Revision;
use crate::record::event::Event;

/// A candidate that only gets further is built on after this many more replies have brought no whole mend.
const PATIENCE: u32 = 2;
/// Later questions seldom bring a mend, since the diagnosis has then not pointed at the fault.
const QUESTIONS_BEFORE_PROOFREADING: usize = 8;
/// For each failure.
const MOST_WRITTEN_TOKENS: u64 = 1500;
const TRY: &str = "try";

pub(crate) trait Server {
    fn chat(&self, request: Request<'_>) -> Result<(Reply, Usage)>;
    /// `None` if it does not answer such questions.
    fn plain(&self, plain: Plain<'_>) -> Result<Option<(Vec<Piece>, Usage)>>;
}

pub(crate) struct Model<'a> {
    pub(crate) name: String,
    /// Without it, only the replies that were kept are used.
    pub(crate) server: Option<&'a dyn Server>,
}

struct Lead<'a, 'b> {
    bench: &'a mut Workbench,
    model: Model<'b>,
    tally: &'a mut Tally,
    /// Replies so far. After `resume` it counts the kept ones again, which the tally has already.
    replies: u32,
    limit: u32,
    /// Those that the model may still write for the present failure.
    tokens_left: u64,
    tried: BTreeSet<String>,
    /// The likeliest for the present failure.
    doubted: Option<Doubted>,
}

/// A change that has passed, and that the model does not believe in.
struct Doubted {
    change: String,
    log_odds: f64,
}

enum Turn<'a> {
    Ask(Question<'a>),
    Proofread(&'a Round),
    FollowAdvice,
    Undo,
}

enum Step {
    Mended(Code),
    Further(Code, Revision),
    Stuck,
}

pub(crate) fn lead(bench: &mut Workbench, first: &Case, model: Model<'_>, tally: &mut Tally) -> Result<Ending> {
    let limit = tally.iterations.saturating_add(bench.config.max_iterations);
    let mut lead =
        Lead { bench, model, tally, replies: 0, limit, tokens_left: 0, tried: BTreeSet::new(), doubted: None };
    let mut later = None;
    loop {
        let case = later.as_ref().unwrap_or(first);
        if let Some(flag) = case.missed_flag() {
            return Ok(Ending::GaveUp(format!(
                "Only the build script can mend this. Add {flag} to the compiler's flags."
            )));
        }
        let code = match lead.work_on(case)? {
            Step::Mended(code) => code,
            Step::Further(code, revision) => match case.next(lead.bench, revision)? {
                Some(next) => {
                    lead.bench.events.inform("One failure is mended in a copy, and another is left.")?;
                    lead.bench.show(next.seen())?;
                    later = Some(next);
                    continue;
                }
                None => code,
            },
            Step::Stuck => return Ok(Ending::GaveUp(why_stuck(first, lead.doubted.as_ref()))),
        };
        return lead.adopt(first, &code);
    }
}

impl Lead<'_, '_> {
    fn work_on(&mut self, case: &Case) -> Result<Step> {
        let mut further = None;
        (self.tokens_left, self.doubted) = (MOST_WRITTEN_TOKENS, None);
        let mut turns = Vec::from_iter(asking::questions(case).into_iter().map(Turn::Ask));
        let at = if case.is_unbuilt() { 0 } else { QUESTIONS_BEFORE_PROOFREADING.min(turns.len()) };
        if case.uses(Mechanism::Proofreading) {
            turns.splice(at..at, ROUNDS.iter().map(Turn::Proofread));
        }
        if case.uses(Mechanism::Undoing) {
            turns.insert(at, Turn::Undo);
        }
        if case.uses(Mechanism::Advice) {
            turns.insert(0, Turn::FollowAdvice);
        }
        for turn in turns {
            cancel::check()?;
            if self.replies >= self.limit || further.as_ref().is_some_and(|(due, _)| self.replies >= *due) {
                break;
            }
            let candidates = match &turn {
                Turn::Ask(question) => fitting::candidates(case, question, &self.ask(&question.prompt(case))?),
                Turn::Proofread(round) => self.proofread(case, round)?,
                Turn::FollowAdvice => advice::changes(case),
                Turn::Undo => Vec::from_iter(case.small_undoing().map(<[Edit]>::to_vec)),
            };
            for edits in candidates {
                let Some((code, revision)) = self.untried(case, &edits)? else { continue };
                self.announce(&edits)?;
                let reason = match verdict::judge(self.bench, case, &code, &revision)? {
                    Verdict::Mends | Verdict::GetsFurther(..) if self.doubts(case, &turn, &edits)? => {
                        "it may pass by chance: the model does not find it likely enough beside the present code".into()
                    }
                    Verdict::Mends => return Ok(Step::Mended(code)),
                    Verdict::GetsFurther(_, seen) if seen.outcome == Outcome::BuildFailed => {
                        return Ok(Step::Further(code, revision));
                    }
                    Verdict::GetsFurther(why, _) => {
                        further = further.or(Some((self.replies + PATIENCE, Step::Further(code, revision))));
                        why
                    }
                    Verdict::Fails(why, _) | Verdict::Refused(why) => why,
                };
                self.refuse(reason)?;
            }
        }
        Ok(further.filter(|_| self.replies < self.limit).map_or(Step::Stuck, |(_, step)| step))
    }

    fn untried(&mut self, case: &Case, edits: &[Edit]) -> Result<Option<(Code, Revision)>> {
        let code = case.code.with(edits);
        let is_new = self.tried.insert(fingerprint(&case.code, &code));
        Ok(case.revised(self.bench, &code)?.filter(|_| is_new).map(|revision| (code, revision)))
    }

    fn announce(&self, edits: &[Edit]) -> Result<()> {
        self.bench.events.emit(Event::Action { tool: TRY.into(), subject: subject(edits), why: String::new() })
    }

    fn refuse(&self, reason: String) -> Result<()> {
        self.bench.events.emit(Event::Refused { tool: TRY.into(), reason })
    }

    /// Writes the mend, unless the user has changed its files meanwhile or says no.
    fn adopt(self, first: &Case, code: &Code) -> Result<Ending> {
        let bench = self.bench;
        let present = bench.draft.revision()?;
        let Some(files) = first.code.bytes_of(code, &*bench.project, &present)? else {
            return Ok(Ending::GaveUp("You changed the file while its mend was being found. Run fix again.".into()));
        };
        let written = files.iter().try_for_each(|(name, bytes)| bench.write(&bench.project.source_name(name)?, bytes));
        Ok(match written.and_then(|()| super::grant(bench, first, String::new())) {
            Ok(Ok(finished)) => Ending::Met(Box::new(finished)),
            Ok(Err(seen)) => Ending::GaveUp(format!("Built from clean, {}.", first.demands[0].0.complaint(&seen))),
            Err(no) => Ending::GaveUp(format!("The mend was not kept: {}", no.downcast::<Refusal>()?)),
        })
    }
}

fn why_stuck(first: &Case, doubted: Option<&Doubted>) -> String {
    if let Some(Doubted { change, .. }) = doubted {
        return format!(
            "Your files are unchanged. The failing boot passes with this change, but perhaps by chance: {change}. \
             Make it if it is right, or give a stricter check."
        );
    }
    let Some(place) = first.places.first() else {
        if let Some(file) = first.error().and_then(|error| error.file.as_ref()) {
            return format!(
                "The error is in {file}, which is no open source file. Mend it by hand, or use a model that calls tools."
            );
        } else if first.is_unbuilt() {
            return "The error names no source file. Mend it by hand, or use a model that calls tools.".into();
        }
        return "Nothing points to a place in the open sources. Build with -g, or name a function: fix \"look at NAME\".".into();
    };
    format!(
        "No candidate was a mend, and your files are unchanged. The likeliest place is {}. Give a hint, a check \
             or a larger model.",
        telling::name(place)
    )
}

/// The same for two changes that differ only in space and comments.
fn fingerprint(before: &Code, after: &Code) -> String {
    let files = before
        .changed(after)
        .map(|(name, _, new)| new.tokens.iter().fold(name.to_owned(), |all, token| all + " " + &token.text));
    text::fingerprint(files)
}

fn subject(edits: &[Edit]) -> String {
    let each = edits.iter().map(|edit| {
        let added = if edit.lines.is_empty() { " (added)" } else { "" };
        format!("{}:{}{added} `{}`", edit.file, edit.lines.start + 1, text::one_line(&edit.new.join(" "), 100))
    });
    Vec::from_iter(each).join(", ")
}
