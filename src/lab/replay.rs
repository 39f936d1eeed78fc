//! Experiments: boots the same image on a second machine, gives it the same input, and watches for something.

use std::time::Instant;

use anyhow::Result;

use super::guest::{Guest, Session};
use crate::check::{CpuFact, Step};
use crate::diagnose::{self, Death, Finding};
use crate::vm::Probe;

impl Guest<'_> {
    /// Lends the second guest at its end, and whether it passed every step. `None` if the back end cannot do this.
    fn replay<T>(&self, probe: Probe, look: impl FnOnce(&mut Guest<'_>, bool) -> Result<T>) -> Result<Option<T>> {
        let Some(mut machine) = self.machine.twin() else { return Ok(None) };
        let plan = self.session.plan.clone();
        machine.boot(&plan.image, Instant::now() + plan.limit)?;
        machine.probe(&probe)?;
        let mut session = Session::new(self.session.kernel.clone(), plan);
        session.probe = Some(probe);
        let mut twin = Guest { machine: machine.as_mut(), session: &mut session, timeout: self.timeout };
        let mut has_passed = true;
        for (steps, finally) in &self.session.history {
            has_passed &= twin.run_steps(steps, *finally)?.iter().all(|check| check.passed);
        }
        look(&mut twin, has_passed).map(Some)
    }

    /// Goes back in time: watches the finding's suspect memory, and names its writer if that settles the cause.
    pub(super) fn find_writer(&mut self, finding: &mut Finding) -> Result<()> {
        let Some(suspect) = finding.suspect.take().filter(|_| self.session.kernel.executable().is_some()) else {
            return Ok(());
        };
        let range = suspect.range.clone();
        let probe = if suspect.wants_first_write() { Probe::FirstWrite(range) } else { Probe::Writes(range) };
        let Some(writes) = self.replay(probe, |twin, _| Ok(twin.machine.writes().map(<[_]>::to_vec)))?.flatten() else {
            return Ok(());
        };
        if let Some((diagnosis, cause)) =
            self.with_evidence(None, false, |evidence| diagnose::blame(evidence, &suspect, &writes))?
        {
            (finding.diagnosis, finding.cause) = (diagnosis, Some(cause));
        }
        Ok(())
    }

    /// The checks expect a death if they name its vector, or if they cannot pass without what its handler did.
    pub(super) fn checks_expect(&mut self, death: &Death) -> Result<bool> {
        let steps = || self.session.history.iter().flat_map(|(steps, _)| steps);
        if self.session.death_is_expected || steps().any(|step| *step == Step::ExpectCpu(CpuFact::Vector(death.vector)))
        {
            return Ok(true);
        }
        if self.session.has_failed_a_check || !steps().any(Step::is_expectation) {
            return Ok(false);
        }
        let probe = Probe::Exception { handler: death.handler, raised_at: death.raised_at };
        self.session.death_is_expected = self.replay(probe, |_, has_passed| Ok(!has_passed))?.unwrap_or(true);
        Ok(self.session.death_is_expected)
    }
}
