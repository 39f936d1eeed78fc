//! The boots that a mended kernel must pass: that of `try`, and those of `test`.

use std::ops::Range;

use anyhow::Result;

use crate::lab::check::Step;
use crate::lab::{Boot, Coverage, Observation, Trial};
use crate::proof::kept::Kept;

#[derive(Clone, Debug)]
pub(crate) struct Demand {
    /// The kept check that it is a case of.
    pub(super) kept: Option<String>,
    pub(crate) steps: Vec<Step>,
}

/// One kernel on one demand.
#[derive(Clone, Default)]
pub(super) struct Run {
    pub(super) seen: Observation,
    pub(super) coverage: Coverage,
}

impl Demand {
    pub(crate) fn all(steps: &[Step], kept: &[Kept]) -> Vec<Self> {
        let cases = kept.iter().flat_map(|kept| {
            kept.file.check.cases().map(|steps| Self { kept: Some(kept.path()), steps: steps.clone() })
        });
        [Self::of(steps)].into_iter().chain(cases).collect()
    }

    pub(crate) fn of(steps: &[Step]) -> Self {
        Self { kept: None, steps: steps.to_vec() }
    }

    /// Boots that run much of the same code and may pass: one with no input, and one with a command that no kernel knows.
    pub(super) fn milder(&self) -> Vec<Self> {
        const NO_COMMAND: &str = "zz";
        let unknown = self.steps.iter().find_map(|step| match step {
            Step::Keys(_) => Some(Step::Keys(format!("{NO_COMMAND}<Enter>"))),
            Step::Serial(_) => Some(Step::Serial(format!("{NO_COMMAND}\n"))),
            _ => None,
        });
        let plain = (self.steps.iter().any(Step::moves_the_guest_on) && self.kept.is_none()).then(Vec::new);
        Vec::from_iter(plain.into_iter().chain(unknown.map(|step| vec![step])).map(|steps| Self::of(&steps)))
    }

    /// As its own command boots it.
    pub(crate) fn trial(&self) -> Trial<'_> {
        Trial::thorough(if self.kept.is_some() { Boot::Iso } else { Boot::Direct }, &self.steps).verdict_only()
    }

    /// Why a boot has failed it, to follow "because".
    pub(super) fn complaint(&self, seen: &Observation) -> String {
        let reason = seen.reason().replacen("The", "the", 1);
        let of = self.kept.as_ref().map(|path| format!("in {path}, ")).unwrap_or_default();
        format!("{of}{}", reason.trim_end_matches('.'))
    }
}

impl From<(Observation, Coverage)> for Run {
    fn from((seen, coverage): (Observation, Coverage)) -> Self {
        Self { seen, coverage }
    }
}

impl Run {
    /// `None` if the line, from 0, has no code.
    pub(super) fn has_run(&self, file: &str, line: usize) -> Option<bool> {
        self.coverage.has_run(file, line as u32 + 1)
    }

    /// Whether any of these lines has. `None` if none has code.
    pub(super) fn has_entered(&self, file: &str, lines: &Range<usize>) -> Option<bool> {
        lines.clone().filter_map(|line| self.has_run(file, line)).max()
    }

    pub(super) fn turn(&self, file: &str, line: usize) -> Option<usize> {
        self.coverage.turn(file, line as u32 + 1)
    }

    pub(super) fn output(&self) -> String {
        let screen = self.seen.screen.as_ref().map_or("", |screen| &screen.text);
        [screen, &self.seen.serial, &self.seen.debug_output].join("\n")
    }
}

/// The steps on which a kernel fails. `None` if nothing fails. What the hint quotes is typed, and sent to the serial
/// port, if the kernel passes all else.
pub(crate) fn reproduce(
    steps: &[Step],
    kept: &[Kept],
    hint: &str,
    mut boot: impl FnMut(&Trial<'_>) -> Result<Observation>,
) -> Result<Option<Vec<Step>>> {
    const MOST_QUOTATIONS: usize = 3;
    for demand in Demand::all(steps, kept) {
        if !boot(&demand.trial())?.passed() {
            return Ok(Some(steps.to_vec()));
        }
    }
    for quoted in crate::proof::quotations(hint).into_iter().take(MOST_QUOTATIONS) {
        let typed = [Step::Keys(format!("{}<Enter>", quoted.text)), Step::Serial(format!("{}\n", quoted.text))];
        for input in typed.into_iter().filter(|input| input.validate().is_ok()) {
            let steps = [steps, &[input]].concat();
            if !boot(&Demand::of(&steps).trial())?.is_sound() {
                return Ok(Some(steps));
            }
        }
    }
    Ok(None)
}
