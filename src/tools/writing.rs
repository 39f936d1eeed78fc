//! `write_file` and `restore`, and the one way by which a model's text reaches a source.

use std::time::Duration;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;

use super::catalog::Tool;
use super::{ToolResult, Toolbox};
use crate::build::defines_kernel_main;
use crate::error::refuse;
use crate::event::Event;
use crate::workspace::Selection;
use crate::workspace::SourceName;
use crate::workspace::checkpoints::Author;
use crate::{lint, text};

const DIFF_CHARACTERS: usize = 20_000;
/// After this a diff is still right, but no longer the shortest.
const DIFF_TIME: Duration = Duration::from_millis(200);
const VIOLATIONS_SHOWN: usize = 5;

/// Write a whole .c or .h file. The kernel is then built and booted.
#[derive(Deserialize, JsonSchema)]
pub(super) struct WriteFile {
    pub(super) filename: String,
    pub(super) text: String,
}

impl Tool for WriteFile {
    fn run(self, toolbox: &mut Toolbox) -> Result<ToolResult> {
        let name = SourceName::parse(&self.filename)?;
        let before = toolbox.workspace.read(name.as_str())?;
        if self.text.contains('\0') {
            refuse!("{name} would hold a NUL byte; write it as \\0 in C");
        }
        toolbox.store(&name, before.as_deref(), self.text.replace("\r\n", "\n").as_bytes())?;
        Ok(ToolResult::plain(format!("Wrote {name}.")))
    }
}

/// Go back to a checkpoint (default: the last that worked).
#[derive(Deserialize, JsonSchema)]
pub(super) struct Restore {
    checkpoint: Option<u32>,
}

impl Tool for Restore {
    fn run(self, toolbox: &mut Toolbox) -> Result<ToolResult> {
        let Some(number) = self.checkpoint.or(toolbox.bookmark.last_good()) else {
            refuse!("no checkpoint of this run has worked yet");
        };
        let checkpoint = toolbox.checkpoints.get(number)?;
        let changes = toolbox.checkpoints.changes(&checkpoint, Author::Model)?;
        let mut diffs = Vec::new();
        for change in &changes {
            let decoded = |bytes: &Option<Vec<u8>>| text::decode(bytes.as_deref().unwrap_or_default());
            let diff = diff(&change.name, &decoded(&change.before), &decoded(&change.after));
            toolbox.clearance.overwrite(&change.name, &diff)?;
            diffs.push(diff);
        }
        let left = toolbox.save_checkpoint()?;
        for (change, diff) in changes.iter().zip(diffs) {
            let kept = toolbox.checkpoints.apply(change, Author::Model)?;
            toolbox.record_change(&change.name, &diff, kept)?;
        }
        toolbox.select_as(&checkpoint)?;
        Ok(ToolResult::plain(if changes.is_empty() {
            format!("The sources are already those of checkpoint {number}. A lower number goes further back.")
        } else {
            format!("Restored checkpoint {number}. What it replaced is checkpoint {left}.")
        }))
    }
}

impl Toolbox {
    /// Checks, clears, writes and records a source.
    pub(super) fn store(&mut self, name: &SourceName, before: Option<&str>, bytes: &[u8]) -> Result<()> {
        let after = &*text::decode(bytes);
        if self.config.source_check {
            let violations = lint::check_among(name.as_str(), after, &self.workspace.source_names()?);
            let lines = violations.iter().map(|violation| format!("\n{name}:{}: {}", violation.line, violation.reason));
            if !violations.is_empty() {
                refuse!("{name} was not written:{}", lines.take(VIOLATIONS_SHOWN).collect::<String>());
            }
        }
        if before != Some(after) {
            let diff = diff(name.as_str(), before.unwrap_or_default(), after);
            self.clearance.overwrite(name.as_str(), &diff)?;
            let kept = self.workspace.write(name, bytes)?;
            self.record_change(name.as_str(), &diff, kept)?;
        }
        self.follow_main(name.as_str(), after);
        Ok(())
    }

    fn record_change(&self, file: &str, diff: &str, kept: Option<String>) -> Result<()> {
        if let Some(kept) = kept {
            self.events.inform(format!("your os/{file} is kept as {kept}"))?;
        }
        self.events.emit(Event::FileChanged { file: file.to_owned(), diff: text::clip(diff, DIFF_CHARACTERS) })
    }

    /// The file that the model last gave a `kernel_main` is the kernel, whatever else lies in `os/`.
    fn follow_main(&mut self, name: &str, source: &str) {
        let is_main = name.ends_with(".c") && defines_kernel_main(source);
        match &self.selection {
            Selection::Files(files) if files.iter().any(|file| file == name) => {}
            _ if is_main => self.select(Selection::Main(name.to_owned())),
            Selection::Main(main) if main == name => self.select(Selection::Auto),
            // The new file is wanted, and a fixed list would leave it out.
            Selection::Files(files) if name.ends_with(".c") => {
                self.select(Selection::Files([&files[..], &[name.to_owned()]].concat()));
            }
            _ => {}
        }
    }
}

/// A unified diff; empty if nothing changed.
pub(super) fn diff(name: &str, before: &str, after: &str) -> String {
    let lines = similar::TextDiff::configure().timeout(DIFF_TIME).diff_lines(before, after);
    lines.unified_diff().missing_newline_hint(false).header(&format!("a/{name}"), &format!("b/{name}")).to_string()
}
