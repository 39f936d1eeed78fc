//! The tools that run the kernel, give it input and look into it.

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;

use super::catalog::Tool;
use super::feedback::Detail;
use super::steps::{self, Written, single};
use super::{ToolResult, Toolbox};
use crate::config::Feedback;
use crate::error::refuse;
use crate::lab::Outcome;

/// Boot afresh; then keys and steps as for input.
#[derive(Deserialize, JsonSchema)]
pub(super) struct RunKernel {
    keys: Option<String>,
    #[serde(default)]
    steps: Vec<Written>,
}

impl Tool for RunKernel {
    fn run(self, toolbox: &mut Toolbox) -> Result<ToolResult> {
        let steps = steps::read([single("keys", self.keys)].into_iter().chain(self.steps))?;
        let observation = toolbox.glance(&steps)?;
        toolbox.tell(&observation, Detail::Whole)
    }
}

/// Drive the kernel, which is paused between calls. keys: ls<Enter><Up><Ctrl-C>. mouse: dx, dy (down), and
/// press (before the move), release or click: "left". steps run in order: [{"keys":"a"},{"mouse":{"dx":5}},
/// {"wait_ms":50},{"ping":"10.0.2.15"},{"expect_text":"a"},{"expect_pixel":{"x":0,"y":0,"color":"#ff0000"}}]
#[derive(Deserialize, JsonSchema)]
pub(super) struct Input {
    keys: Option<String>,
    mouse: Option<Written>,
    serial: Option<String>,
    wait_ms: Option<u64>,
    #[serde(default)]
    steps: Vec<Written>,
}

impl Tool for Input {
    fn run(self, toolbox: &mut Toolbox) -> Result<ToolResult> {
        let mouse = self.mouse.filter(|mouse| !mouse.is_empty());
        let first = [single("keys", self.keys), single("mouse", mouse), single("serial", self.serial)];
        let steps = steps::read(first.into_iter().chain(self.steps).chain([single("wait_ms", self.wait_ms)]))?;
        if steps.is_empty() {
            refuse!("give keys, mouse, serial, wait_ms or steps");
        }
        let observation = toolbox.drive(&steps)?;
        toolbox.tell(&observation, Detail::News)
    }
}

/// See the screen.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Look {}

impl Tool for Look {
    fn run(self, toolbox: &mut Toolbox) -> Result<ToolResult> {
        let observation = toolbox.drive(&[])?;
        toolbox.tell(&observation, Detail::Picture)
    }
}

/// what: registers, gdt, idt, pic, paging, stack, nic, a global or an address.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Inspect {
    what: String,
    bytes: Option<usize>,
}

impl Tool for Inspect {
    fn run(self, toolbox: &mut Toolbox) -> Result<ToolResult> {
        if toolbox.config.feedback == Feedback::Screenshots {
            refuse!("this run gives screenshots only; use look");
        }
        let mut booted = ToolResult::default();
        if toolbox.turn.untried || !toolbox.lab.is_running(&toolbox.sources()?) {
            let observation = toolbox.glance(&[])?;
            booted = toolbox.tell(&observation, Detail::News)?;
            if observation.outcome == Outcome::BuildFailed {
                return Ok(booted);
            }
        }
        let found = toolbox.lab.inspect(self.what.trim(), self.bytes).map(ToolResult::plain);
        Ok(booted.followed_by(toolbox.result_or_refusal("inspect", found)?))
    }
}
