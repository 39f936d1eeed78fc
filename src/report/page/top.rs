//! The values of `top.html`: the verdict, its proof and the filmstrip.

use minijinja::value::Serde;
use minijinja::{Value, context};

use super::screen::{self, Crop};
use crate::event::Summary;
use crate::report::figures::{Tone, duration, grouped, local_time};
use crate::report::overview::{Frame, Goal, Overview};
use crate::text;

const LONGEST_TEXT: usize = 4000;
/// Enough for a screen on which every cell has its own colour.
const SCREEN_CHARACTERS: usize = 100_000;

pub(super) fn values(overview: &Overview) -> Value {
    let frame = |frame: &Frame, crop| {
        let seen = &frame.observation;
        context! {
            place => frame.place,
            iteration => frame.iteration.map(|number| grouped(number.into())),
            tone => Serde(Tone::of(seen)),
            outcome => Serde(seen.outcome),
            exception => seen.exception.clone(),
            headline => seen.headline(),
            diagnosis => seen.diagnosis.clone(),
            checks => Serde(&seen.checks),
            screen => screen::values(seen, &overview.pictures, crop, SCREEN_CHARACTERS),
        }
    };
    context! {
        goal => goal(overview.goals.last().unwrap_or(&Goal::default())),
        goals => Value::from_iter(overview.goals.iter().map(goal)),
        seen => overview.last_seen.as_ref().map(|last| frame(last, Crop::Nothing)),
        frames => Value::from_iter(overview.film.frames.iter().map(|each| frame(each, Crop::ToCorner))),
        changes => (overview.film.changes > overview.film.frames.len()).then(|| grouped(overview.film.changes as u64)),
        has_steps => !overview.steps.is_empty(),
    }
}

pub(super) fn verdict(summary: &Summary, finished: bool) -> Value {
    let (tone, word) = match (finished, summary.met) {
        (false, _) => (Tone::Warning, "Not finished"),
        (true, false) => (Tone::Bad, "Not proved"),
        (true, true) => (Tone::Good, "Proved"),
    };
    context! {
        word,
        finished,
        met => summary.met,
        tone => Serde(tone),
        reason => text::clip(&summary.reason, LONGEST_TEXT),
        answer => text::clip(&summary.answer, LONGEST_TEXT),
    }
}

fn goal(goal: &Goal) -> Value {
    let Goal { beginning, summary, .. } = goal;
    context! {
        text => text::clip(&beginning.goal, LONGEST_TEXT),
        short => text::one_line(&beginning.goal, 120),
        checks => beginning.checks.clone(),
        setting => beginning.setting.clone(),
        began => (!beginning.goal.is_empty()).then(|| local_time(beginning.at)),
        verdict => verdict(summary, goal.finished),
        iso => summary.iso.clone(),
        trips => grouped(summary.iterations.into()),
        time => duration((summary.seconds * 1000.0) as u64),
        tokens_in => grouped(summary.usage.prompt_tokens),
        tokens_cached => grouped(summary.usage.cached_tokens),
        tokens_out => grouped(summary.usage.completion_tokens),
    }
}
