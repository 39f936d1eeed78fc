//! `finish`: a request that the host grants after a fresh boot of the ISO.

use std::ops::Range;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;

use super::catalog::Tool;
use super::feedback::Detail;
use super::steps::{self, Written, single};
use super::{ToolResult, Toolbox, Verdict};
use crate::check::CpuFact;
use crate::check::Step;
use crate::config::Feedback;
use crate::error::refuse;
use crate::event::Proof;
use crate::lab::observation::ScreenMode;
use crate::lab::{Boot, Observation, Outcome, Patience, Trial};
use crate::text;
use crate::vision::Judgement;

/// A pattern that matches both of these says nothing about a screen.
const UNRELATED_SCREENS: [&str; 2] = ["Lorem ipsum dolor sit amet", "1234 5678 9012 3456"];
const CLAIMS_CHARACTERS: usize = 200;

/// Ask for proof of the goal: a fresh boot runs steps, then must show each expect text.
#[derive(Default, Deserialize, JsonSchema)]
pub(super) struct Finish {
    pub(super) answer: String,
    #[serde(default)]
    pub(super) expect: Vec<String>,
    #[serde(default)]
    pub(super) steps: Vec<Written>,
}

impl Tool for Finish {
    fn run(self, toolbox: &mut Toolbox) -> Result<ToolResult> {
        if toolbox.turn.change_failed {
            refuse!("not granted, because an earlier call in this reply failed. Mend that first.");
        }
        let texts = self.expect.into_iter().filter(|text| !text.trim().is_empty());
        let claims = steps::read(self.steps.into_iter().chain(texts.map(|text| single("expect_text", Some(text)))))?;
        let checks = toolbox.task.checks.clone();
        let mut proving = None;
        for (steps, users) in boots(&checks, &claims, toolbox.config.freeze_sources) {
            let observation = toolbox.boot(&Trial { boot: Boot::Iso, steps: &steps, patience: Patience::Thorough })?;
            if let Some(shortfall) = shortfall(&observation, &users) {
                return toolbox.refuse_finish(&shortfall, &observation);
            }
            proving.get_or_insert(observation);
        }
        toolbox.conclude(self.answer, &claims, &proving.unwrap_or_default())
    }
}

/// The steps of each boot, and which of its expectations are the user's.
///
/// The user's come first, so no step of the model's can help them; but with frozen sources, play is the only way to
/// the goal. If the user's give input, the model's get a boot of their own: they speak of a kernel that has had none.
fn boots(checks: &[Step], claims: &[Step], frozen: bool) -> Vec<(Vec<Step>, Range<usize>)> {
    let [users, models] = [checks, claims].map(|steps| steps.iter().filter(|step| step.is_expectation()).count());
    if is_played(checks, claims, frozen) {
        vec![([claims, checks].concat(), models..models + users)]
    } else if checks.iter().any(Step::moves_the_guest_on) && models > 0 {
        vec![(checks.to_vec(), 0..users), (claims.to_vec(), 0..0)]
    } else {
        vec![([checks, claims].concat(), 0..users)]
    }
}

/// Whether the model's input leads up to the user's checks.
fn is_played(checks: &[Step], claims: &[Step], frozen: bool) -> bool {
    frozen && claims.iter().any(Step::moves_the_guest_on) && !checks.iter().any(Step::moves_the_guest_on)
}

/// Why a boot proves nothing. The expectations in `users` were the user's.
fn shortfall(observation: &Observation, users: &Range<usize>) -> Option<String> {
    if observation.outcome == Outcome::BuildFailed {
        return Some("the kernel does not build".into());
    }
    if !observation.is_sound() {
        return Some("the kernel crashes".into());
    }
    match observation.checks.iter().enumerate().find(|(_, check)| !check.passed) {
        Some((index, check)) if users.contains(&index) => Some(format!("it fails the user's check {}", check.step)),
        Some((_, check)) => Some(format!("it fails your own claim {}", check.step)),
        None => (!observation.has_output()).then(|| "the screen is blank, and there is no other output".into()),
    }
}

/// Whether a claim needs the kernel to have done something in particular.
fn is_evidence(claim: &Step) -> bool {
    match claim {
        Step::ExpectNoText(_) | Step::ExpectCpu(CpuFact::Idle | CpuFact::Halted) => false,
        Step::ExpectPixel { color, .. } => color.0 != [0; 3],
        Step::ExpectStyled(styled) => {
            !styled.text.trim().is_empty() || styled.background.is_some_and(|color| !color.matches(0))
        }
        Step::ExpectRegex(pattern) => regex::Regex::new(pattern)
            .is_ok_and(|regex| !regex.is_match("") && !UNRELATED_SCREENS.iter().all(|screen| regex.is_match(screen))),
        _ => claim.is_expectation(),
    }
}

impl Toolbox {
    /// Grants a `finish` whose boots went well, unless the judge of pictures or a person says no.
    fn conclude(&mut self, answer: String, claims: &[Step], observation: &Observation) -> Result<ToolResult> {
        let evidence: Vec<&Step> = claims.iter().filter(|claim| is_evidence(claim)).collect();
        let checked = self.task.checks.iter().any(Step::is_expectation);
        let picture_is_checked = checked || evidence.iter().any(|claim| matches!(claim, Step::ExpectPixel { .. }));
        let judgement = if picture_is_checked { None } else { self.judge(observation)? };
        let (proof, grounds) = match judgement {
            Some(Judgement::No) => {
                let reason = "a vision model says that the picture does not meet the goal. Mend the kernel, \
                              or prove the picture with expect_pixel steps";
                return self.refuse_finish(reason, observation);
            }
            _ if checked && is_played(&self.task.checks, claims, self.config.freeze_sources) => {
                (Proof::Checks, "passed your checks after the model's input.".to_owned())
            }
            _ if checked => (Proof::Checks, "passed your checks.".to_owned()),
            _ if !evidence.is_empty() => {
                let named = evidence.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
                (Proof::Claims, format!("did what the model claimed: {}.", text::one_line(&named, CLAIMS_CHARACTERS)))
            }
            Some(Judgement::Yes) => {
                let grounds = "drew a picture that a vision model accepted; it rejected a control picture.";
                (Proof::Vision, grounds.into())
            }
            Some(Judgement::Worthless(why)) => (
                Proof::Boots,
                format!("produced output without a crash. The vision model's verdict counts for nothing: {why}."),
            ),
            None => (Proof::Boots, "produced output without a crash. Nothing checked that it meets the goal.".into()),
        };
        let reason = format!("A fresh boot of the ISO {grounds}");
        self.clearance.finish(&reason)?;
        if let Some(path) = &observation.screenshot {
            self.workspace.keep_screenshot(path)?;
        }
        let result = ToolResult::plain(format!("Granted. {reason}"));
        self.verdict = Some(Verdict { proof, reason, answer, screenshot: observation.screenshot.clone() });
        Ok(result)
    }

    /// `None` for a text screen, or with nobody to ask.
    fn judge(&self, observation: &Observation) -> Result<Option<Judgement>> {
        let graphics = observation.screen.as_ref().is_some_and(|screen| screen.mode == ScreenMode::Graphics);
        let Some(path) = observation.screenshot.as_ref().filter(|_| graphics && !self.task.goal.is_empty()) else {
            return Ok(None);
        };
        let judgement = self.vision.judge(&self.task.goal, &self.picture_at(path)?.into());
        Ok(self.optional("a judge of the picture", judgement)?.flatten())
    }

    fn refuse_finish(&mut self, reason: &str, observation: &Observation) -> Result<ToolResult> {
        let hidden = self.config.feedback == Feedback::Screenshots && observation.outcome != Outcome::BuildFailed;
        let reason = if hidden { "it does not meet the goal" } else { reason };
        let refusal = self.refusal("finish", &format!("not granted, because {reason}."))?;
        Ok(refusal.followed_by(self.tell(observation, Detail::Whole)?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_claim_that_almost_any_kernel_meets_is_no_evidence() {
        let counts = |step| is_evidence(&Step::from_json(step).unwrap());
        for empty in [
            json!({"expect_no_text": "error"}),
            json!({"expect_regex": "."}),
            json!({"expect_regex": "\\w+ \\w+"}),
            json!({"expect_cpu": "halted"}),
            json!({"expect_pixel": {"x": 0, "y": 0, "color": "#000000"}}),
            json!({"expect_styled": {"text": " ", "background": "black"}}),
            json!({"keys": "a"}),
        ] {
            assert!(!counts(empty.clone()), "{empty}");
        }
        for real in [json!({"expect_text": "a"}), json!({"expect_regex": "n=\\d"}), json!({"ping": "10.0.2.15"})] {
            assert!(counts(real.clone()), "{real}");
        }
    }
}
