//! The tools of the Python MaragingLoop, by their names and arguments.

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;

use super::catalog::Tool;
use super::feedback::Detail;
use super::{ToolResult, Toolbox, finish, writing};
use crate::check::Mouse;
use crate::check::Step;
use crate::error::refuse;
use crate::workspace::Selection;
use crate::{keys, text};

const KERNEL: &str = "kernel.c";
const READ_CHARACTERS: usize = 3000;
/// These tools have no way to wait, so a screenshot lets the paused guest move on a little.
const SCREENSHOT_WAIT: Step = Step::WaitMs(200);
/// The largest screen, which a sweep to its corner must cross.
const LARGEST_SCREEN: (i32, i32) = (1920, 1200);
const KEY_NAMES: [&str; 15] = [
    "UP",
    "DOWN",
    "LEFT",
    "RIGHT",
    "ENTER",
    "TAB",
    "SPACE",
    "ESC",
    "BACKSPACE",
    "DELETE",
    "HOME",
    "END",
    "PGUP",
    "PGDN",
    "INSERT",
];

/// Write all of kernel.c. It is then built and booted.
#[derive(Deserialize, JsonSchema)]
pub(super) struct WriteKernel {
    text: String,
}

impl Tool for WriteKernel {
    fn run(self, toolbox: &mut Toolbox) -> Result<ToolResult> {
        writing::WriteFile { filename: KERNEL.into(), text: self.text }.run(toolbox)
    }
}

/// Read up to 3000 characters of a file in os/, from the character `start`.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct ReadFile {
    filename: String,
    start: Option<usize>,
    number_to_read: Option<usize>,
}

impl ReadFile {
    fn excerpt(&self, content: &str, toolbox: &Toolbox) -> Result<ToolResult> {
        let (start, total) = (self.start.unwrap_or(0), content.chars().count());
        if start >= total {
            refuse!("{} has only {total} characters", self.filename);
        }
        let asked = self.number_to_read.filter(|&count| count > 0).unwrap_or(READ_CHARACTERS);
        let count = asked.min(READ_CHARACTERS).min(toolbox.page_characters()).min(total - start);
        let excerpt: String = content.chars().skip(start).take(count).collect();
        Ok(ToolResult::plain(format!("[characters {start} to {} of {total}]\n{excerpt}", start + count)))
    }
}

impl Tool for ReadFile {
    fn run(self, toolbox: &mut Toolbox) -> Result<ToolResult> {
        self.excerpt(&toolbox.file_text(&self.filename)?, toolbox)
    }
}

/// The same for an example kernel in os/references/ or a support header.
#[derive(Deserialize, JsonSchema)]
pub(super) struct ReadReferenceFile {
    #[serde(flatten)]
    part: ReadFile,
}

impl Tool for ReadReferenceFile {
    fn run(self, toolbox: &mut Toolbox) -> Result<ToolResult> {
        self.part.excerpt(&toolbox.reference_text(&self.part.filename)?, toolbox)
    }
}

/// Build kernel.c into os/kernel.bin and os/os.iso.
#[derive(Deserialize, JsonSchema)]
pub(super) struct CompileKernel {}

impl Tool for CompileKernel {
    fn run(self, toolbox: &mut Toolbox) -> Result<ToolResult> {
        toolbox.require_source(KERNEL)?;
        toolbox.compile_as(Selection::Main(KERNEL.into()))
    }
}

/// Build the named files into os/kernel.bin and os/os.iso. Later boots use them too.
#[derive(Deserialize, JsonSchema)]
pub(super) struct CompileKernelFiles {
    filenames: Vec<String>,
}

impl Tool for CompileKernelFiles {
    fn run(self, toolbox: &mut Toolbox) -> Result<ToolResult> {
        let mut files = Vec::new();
        for name in self.filenames {
            toolbox.require_source(&name)?;
            if name.ends_with(".c") && !files.contains(&name) {
                files.push(name);
            }
        }
        if files.is_empty() {
            refuse!("`filenames` names no .c file");
        }
        toolbox.compile_as(Selection::Files(files))
    }
}

impl Toolbox {
    fn require_source(&self, name: &str) -> Result<()> {
        if self.workspace.read(name)?.is_none() {
            refuse!("{}", self.no_such_file(name)?);
        }
        Ok(())
    }

    fn compile_as(&mut self, selection: Selection) -> Result<ToolResult> {
        self.select(selection);
        let (built, diagnostics) = self.compile()?;
        let outcome = if built { "Built os/kernel.bin and os/os.iso." } else { "The build failed." };
        let said: String = diagnostics.iter().map(|diagnostic| format!("\n{diagnostic}")).collect();
        Ok(ToolResult { text: format!("{outcome}{said}"), failed: !built, picture: None })
    }

    /// As `tell`, with the screenshot's timestamp, which `inspect_snapshot` takes.
    fn tell_with_timestamp(&mut self, observation: &crate::lab::Observation, detail: Detail) -> Result<ToolResult> {
        let saved = observation.screenshot.as_ref().map(|path| format!("Saved {path}."));
        Ok(self.tell(observation, detail)?.followed_by(ToolResult::plain(saved.unwrap_or_default())))
    }
}

/// Boot the kernel, take a screenshot and power off.
#[derive(Deserialize, JsonSchema)]
pub(super) struct LaunchCurrentVm {}

impl Tool for LaunchCurrentVm {
    fn run(self, toolbox: &mut Toolbox) -> Result<ToolResult> {
        let observation = toolbox.glance(&[])?;
        toolbox.lab.stop()?;
        toolbox.tell_with_timestamp(&observation, Detail::Whole)
    }
}

/// Boot the kernel afresh and leave it on. It is paused between calls.
#[derive(Deserialize, JsonSchema)]
pub(super) struct StartVm {}

impl Tool for StartVm {
    fn run(self, toolbox: &mut Toolbox) -> Result<ToolResult> {
        let observation = toolbox.glance(&[])?;
        toolbox.tell(&observation, Detail::Whole)
    }
}

/// Power the VM off.
#[derive(Deserialize, JsonSchema)]
pub(super) struct StopVm {}

impl Tool for StopVm {
    fn run(self, toolbox: &mut Toolbox) -> Result<ToolResult> {
        let tried = toolbox.try_changes()?;
        toolbox.lab.stop()?;
        Ok(tried.followed_by(ToolResult::plain("The VM is off.")))
    }
}

/// Type text, or press one of UP DOWN LEFT RIGHT ENTER TAB SPACE ESC BACKSPACE DELETE HOME END PGUP PGDN INSERT,
/// F1 to F12, or a chord such as CTRL+C.
#[derive(Deserialize, JsonSchema)]
pub(super) struct SendKeyboardInput {
    key: String,
}

impl Tool for SendKeyboardInput {
    fn run(self, toolbox: &mut Toolbox) -> Result<ToolResult> {
        if self.key.is_empty() {
            refuse!("`key` is empty; give text or a key's name");
        }
        let step = Step::Keys(bracketed(&self.key));
        step.validate()?;
        let observation = toolbox.drive(&[step])?;
        toolbox.tell(&observation, Detail::News)
    }
}

/// A bare name or chord gets its brackets. Text whose brackets name no key is typed as it stands.
fn bracketed(key: &str) -> String {
    let name = key.to_uppercase();
    let is_function_key = name.strip_prefix('F').is_some_and(|number| matches!(number.parse(), Ok(1..=12)));
    let is_chord =
        ["CTRL", "ALT", "SHIFT"].iter().any(|held| name.split(['+', '-']).next() == Some(held) && name != *held);
    let named = format!("<{key}>");
    if (KEY_NAMES.contains(&name.as_str()) || is_function_key || is_chord)
        && keys::parse(&named).is_ok_and(|chords| chords.len() == 1)
    {
        named
    } else if keys::parse(key).is_ok() {
        key.to_owned()
    } else {
        key.replace('<', "<lt>")
    }
}

/// Move the PS/2 mouse to "x,y" in pixels.
#[derive(Deserialize, JsonSchema)]
pub(super) struct SetMousePosition {
    mouse_pos: String,
}

impl Tool for SetMousePosition {
    fn run(self, toolbox: &mut Toolbox) -> Result<ToolResult> {
        let (width, height) = LARGEST_SCREEN;
        let numbers = self.mouse_pos.trim_matches(['(', ')', '[', ']', ' ']).split(',').map(|part| part.trim().parse());
        let (dx, dy) = match numbers.collect::<Result<Vec<i32>, _>>().as_deref() {
            Ok(&[x, y]) if (0..width).contains(&x) && (0..height).contains(&y) => (x, y),
            _ => refuse!("`{}` is no place on a screen; write one like 320,240", text::one_line(&self.mouse_pos, 40)),
        };
        let moves = [(-width, -height), (dx, dy)].map(|(dx, dy)| Step::Mouse(Mouse { dx, dy, ..Mouse::default() }));
        let observation = toolbox.drive(&moves)?;
        let told = toolbox.tell(&observation, Detail::News)?;
        if told.failed {
            return Ok(told);
        }
        let how = format!(
            "A PS/2 mouse has no position, so it was swept to the top left and then moved by {dx},{dy}. \
             The pointer is there if the kernel keeps it on the screen and moves it one pixel a count."
        );
        Ok(ToolResult::plain(how).followed_by(told))
    }
}

/// Let the kernel run for 200 ms and save a screenshot.
#[derive(Deserialize, JsonSchema)]
pub(super) struct TakeScreenshot {}

impl Tool for TakeScreenshot {
    fn run(self, toolbox: &mut Toolbox) -> Result<ToolResult> {
        let observation = toolbox.drive(&[SCREENSHOT_WAIT])?;
        toolbox.tell_with_timestamp(&observation, Detail::News)
    }
}

/// The same, and see the picture.
#[derive(Deserialize, JsonSchema)]
pub(super) struct TakeScreenshotAndInspect {}

impl Tool for TakeScreenshotAndInspect {
    fn run(self, toolbox: &mut Toolbox) -> Result<ToolResult> {
        let observation = toolbox.drive(&[SCREENSHOT_WAIT])?;
        toolbox.tell_with_timestamp(&observation, Detail::Picture)
    }
}

/// See an earlier screenshot, by the timestamp in its name.
#[derive(Deserialize, JsonSchema)]
pub(super) struct InspectSnapshot {
    timestamp: String,
}

impl Tool for InspectSnapshot {
    fn run(self, toolbox: &mut Toolbox) -> Result<ToolResult> {
        let stamp = self.timestamp.trim().trim_start_matches("screenshots/").trim_start_matches("vm_snapshot_");
        let path = format!("screenshots/vm_snapshot_{}.png", stamp.trim_end_matches(".png"));
        if toolbox.workspace.screenshot(&path)?.is_none() {
            let last = toolbox.observation.as_ref().and_then(|observation| observation.screenshot.as_deref());
            refuse!("there is no {path}. The latest is {}.", last.unwrap_or("yet to be taken"));
        }
        Ok(ToolResult::plain(format!("This is {path}.")).followed_by(toolbox.show(&path, Detail::Picture, false)?))
    }
}

/// End the task. It is granted if a fresh boot works.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Finish {
    answer: String,
}

impl Tool for Finish {
    fn run(self, toolbox: &mut Toolbox) -> Result<ToolResult> {
        finish::Finish { answer: self.answer, ..finish::Finish::default() }.run(toolbox)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bare_names_are_keys_and_the_rest_is_text() {
        for (key, typed) in [
            ("ENTER", "<ENTER>"),
            ("up", "<up>"),
            ("F12", "<F12>"),
            ("CTRL+C", "<CTRL+C>"),
            ("F13", "F13"),
            ("alt-rock band", "alt-rock band"),
            (" ", " "),
            ("ls \n", "ls \n"),
            ("a<Enter>", "a<Enter>"),
            ("<html>", "<lt>html>"),
        ] {
            assert_eq!(bracketed(key), typed);
        }
    }
}
