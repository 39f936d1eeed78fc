//! What the model is told about an observation, in words and as a picture.

use std::sync::Arc;

use anyhow::Result;

use super::{ToolResult, Toolbox};
use crate::config::Feedback;
use crate::error::refusal;
use crate::lab::observation::ScreenMode;
use crate::lab::{Observation, Outcome};

/// A screen shorter than this costs little more to repeat than to refer to.
const WORTH_ELIDING_CHARACTERS: usize = 200;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Detail {
    /// Without a screen that the model has just seen.
    News,
    Whole,
    /// Whole, and the picture even of a text screen.
    Picture,
}

impl Toolbox {
    pub(super) fn tell(&mut self, observation: &Observation, detail: Detail) -> Result<ToolResult> {
        let unbuilt = observation.outcome == Outcome::BuildFailed;
        let pictures_only = self.config.feedback == Feedback::Screenshots;
        let facts = if pictures_only && !unbuilt {
            ToolResult::plain("The kernel was built and has run.")
        } else {
            let text = self.brief(observation, detail) + &self.recall_for_fault(observation)?;
            ToolResult { text, failed: unbuilt || observation.checks.iter().any(|check| !check.passed), picture: None }
        };
        let graphics = observation.screen.as_ref().is_some_and(|screen| screen.mode == ScreenMode::Graphics);
        // A model that cannot see has all of a text screen already.
        let asked = detail == Detail::Picture && self.vision.sends_pictures();
        match &observation.screenshot {
            Some(path) if graphics || pictures_only || asked => {
                Ok(facts.followed_by(self.show(path, detail, graphics)?))
            }
            _ => Ok(facts),
        }
    }

    fn brief(&mut self, observation: &Observation, detail: Detail) -> String {
        let mut told = observation.clone();
        if let Some(screen) = &mut told.screen {
            let seen = format!("{}{:?}", screen.text, screen.colors);
            if detail == Detail::News && seen == self.told_screen && screen.text.len() > WORTH_ELIDING_CHARACTERS {
                screen.text = "(the same as before)".into();
                screen.colors.clear();
            }
            self.told_screen = seen;
        }
        told.brief()
    }

    /// A screenshot, as the picture itself or in words. `measure` adds the measurements to a picture.
    pub(super) fn show(&mut self, path: &str, detail: Detail, measure: bool) -> Result<ToolResult> {
        let png: Arc<[u8]> = self.picture_at(path)?.into();
        let look = self.vision.look(&png)?;
        if look.unchanged && detail == Detail::News {
            return Ok(ToolResult::plain("The picture is the same as before."));
        }
        if self.vision.sends_pictures() {
            let text = if measure && self.config.feedback == Feedback::Full { look.measured } else { String::new() };
            return Ok(ToolResult { text, failed: false, picture: Some((path.to_owned(), png)) });
        }
        let described = self.optional("a description of the picture", self.vision.describe(&png))?.flatten();
        let described = described.map(|text| format!("A vision model, which may be wrong, sees: {text}"));
        Ok(ToolResult::plain(look.measured).followed_by(ToolResult::plain(described.unwrap_or_default())))
    }

    pub(super) fn picture_at(&self, path: &str) -> Result<Vec<u8>> {
        self.workspace.screenshot(path)?.ok_or_else(|| refusal!("there is no picture {path}; take a new one"))
    }
}
