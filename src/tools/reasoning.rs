//! `thinking` and `calculator`: the tools that touch nothing.

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;

use super::catalog::Tool;
use super::{ToolResult, Toolbox};
use crate::calc;
use crate::error::refuse;

/// Think before acting.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Thinking {
    justification: String,
}

impl Tool for Thinking {
    fn run(self, toolbox: &mut Toolbox) -> Result<ToolResult> {
        if self.justification.trim().is_empty() {
            refuse!("`justification` is empty; say what you will do, and why");
        }
        toolbox.bookmark.note_thought(&toolbox.workspace)?;
        Ok(ToolResult::plain("Noted."))
    }
}

/// Arithmetic with hex and C's bit operators.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Calculator {
    expression: String,
}

impl Tool for Calculator {
    fn run(self, _: &mut Toolbox) -> Result<ToolResult> {
        Ok(ToolResult::plain(calc::evaluate(&self.expression)?.to_string()))
    }
}
