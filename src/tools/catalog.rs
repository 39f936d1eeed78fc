//! The two sets of tools, and which tool a call means.

use anyhow::Result;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{ToolResult, Toolbox, arguments, classic, edit, finish, lessons, machine, reading, reasoning, writing};
use crate::config::ToolSet;
use crate::error::refuse;
use crate::event::Event;
use crate::llm::{ToolCall, ToolSchema};
use crate::text;

/// A tool's arguments. The type's doc comment is the description that the model reads.
pub(super) trait Tool: DeserializeOwned + JsonSchema {
    fn run(self, toolbox: &mut Toolbox) -> Result<ToolResult>;
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Effect {
    Reads,
    /// Builds, or acts on the machine.
    Acts,
    /// Changes the sources.
    Changes,
}

pub(super) struct Entry {
    name: &'static str,
    pub(super) effect: Effect,
    asks_why: bool,
    parameters: fn() -> Value,
    handler: fn(&mut Toolbox, &Value) -> Result<ToolResult>,
}

static LEAN: [Entry; 12] = [
    Entry::of::<writing::WriteFile>("write_file", Effect::Changes).asking_why(),
    Entry::of::<edit::EditFile>("edit_file", Effect::Changes).asking_why(),
    Entry::of::<reading::ReadFile>("read_file", Effect::Reads),
    Entry::of::<machine::RunKernel>("run_kernel", Effect::Acts).asking_why(),
    Entry::of::<machine::Input>("input", Effect::Acts).asking_why(),
    Entry::of::<machine::Look>("look", Effect::Acts),
    Entry::of::<machine::Inspect>("inspect", Effect::Acts),
    Entry::of::<lessons::Remember>("remember", Effect::Reads),
    Entry::of::<writing::Restore>("restore", Effect::Changes),
    Entry::of::<reasoning::Calculator>("calculator", Effect::Reads),
    Entry::of::<reasoning::Thinking>("thinking", Effect::Reads),
    Entry::of::<finish::Finish>("finish", Effect::Acts),
];

static CLASSIC: [Entry; 17] = [
    Entry::of::<classic::WriteKernel>("write_kernel", Effect::Changes),
    Entry::of::<writing::WriteFile>("write_file", Effect::Changes),
    Entry::of::<classic::ReadFile>("read_file", Effect::Reads),
    Entry::of::<classic::ReadReferenceFile>("read_reference_file", Effect::Reads),
    Entry::of::<classic::CompileKernel>("compile_kernel", Effect::Acts),
    Entry::of::<classic::CompileKernelFiles>("compile_kernel_files", Effect::Acts),
    Entry::of::<classic::LaunchCurrentVm>("launch_current_vm", Effect::Acts),
    Entry::of::<classic::StartVm>("start_vm", Effect::Acts),
    Entry::of::<classic::StopVm>("stop_vm", Effect::Acts),
    Entry::of::<classic::SendKeyboardInput>("send_keyboard_input", Effect::Acts),
    Entry::of::<classic::SetMousePosition>("set_mouse_position", Effect::Acts),
    Entry::of::<classic::TakeScreenshot>("take_screenshot", Effect::Acts),
    Entry::of::<classic::TakeScreenshotAndInspect>("take_screenshot_and_inspect", Effect::Acts),
    Entry::of::<classic::InspectSnapshot>("inspect_snapshot", Effect::Reads),
    Entry::of::<reasoning::Calculator>("calculator", Effect::Reads),
    Entry::of::<reasoning::Thinking>("thinking", Effect::Reads),
    Entry::of::<classic::Finish>("finish", Effect::Acts),
];

pub(super) fn offered(set: ToolSet) -> &'static [Entry] {
    if set == ToolSet::Classic { &CLASSIC } else { &LEAN }
}

/// An offered tool or a classic one. Where both sets have the name, the arguments decide.
pub(super) fn find(set: ToolSet, call: &ToolCall) -> Result<&'static Entry> {
    let named = |entry: &&Entry| entry.name == call.name;
    let Some(first) = offered(set).iter().chain(&CLASSIC).find(named) else {
        let nearest = text::nearest(&call.name, offered(set).iter().map(|entry| entry.name)).unwrap_or_default();
        refuse!("there is no such tool; did you mean `{nearest}`?");
    };
    let fits = |entry: &&Entry| arguments::unknown(&(entry.parameters)(), &call.arguments).is_none();
    Ok([first].into_iter().chain(LEAN.iter().chain(&CLASSIC).filter(named)).find(fits).unwrap_or(first))
}

impl Entry {
    const fn of<T: Tool>(name: &'static str, effect: Effect) -> Self {
        Self {
            name,
            effect,
            asks_why: false,
            parameters: arguments::schema::<T>,
            handler: |toolbox, given| arguments::parse::<T>(given)?.run(toolbox),
        }
    }

    const fn asking_why(self) -> Self {
        Self { asks_why: true, ..self }
    }

    pub(super) fn run(&self, toolbox: &mut Toolbox, given: &Value) -> Result<ToolResult> {
        (self.handler)(toolbox, given)
    }

    pub(super) fn schema(&self) -> ToolSchema {
        let generated = (self.parameters)();
        // `why` stands first, so that a model gives its reason before it acts.
        let why = self.asks_why.then(|| (arguments::WHY.to_owned(), json!({"type": "string"})));
        let own = generated["properties"].as_object().into_iter().flatten();
        let properties = why.into_iter().chain(own.map(|(name, schema)| (name.clone(), schema.clone())));
        let why = self.asks_why.then(|| arguments::WHY.into());
        let required: Vec<Value> =
            why.into_iter().chain(generated["required"].as_array().into_iter().flatten().cloned()).collect();
        let mut parameters = json!({"type": "object", "properties": Value::Object(properties.collect())});
        if !required.is_empty() {
            parameters["required"] = required.into();
        }
        parameters["additionalProperties"] = false.into();
        let description = generated["description"].as_str().unwrap_or_default().replace('\n', " ");
        ToolSchema { name: self.name.into(), description, parameters }
    }

    /// The record of a call. Its subject is the first argument that is not a file's content.
    pub(super) fn action(&self, given: &Value) -> Event {
        let shown = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let argument = |name: &str| given.get(name).filter(|value| !value.is_null()).map(shown);
        let parameters = (self.parameters)();
        let names = parameters["properties"].as_object().into_iter().flatten().map(|(name, _)| name.as_str());
        let subject = names.filter(|name| !["text", "old", "new", "justification"].contains(name)).find_map(argument);
        Event::Action {
            tool: self.name.into(),
            subject: text::one_line(&subject.unwrap_or_default(), 100),
            why: text::clip(&argument(arguments::WHY).or_else(|| argument("justification")).unwrap_or_default(), 2000),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn as_sent(set: &[Entry]) -> Vec<String> {
        set.iter().map(|entry| json!({"type": "function", "function": entry.schema()}).to_string()).collect()
    }

    #[test]
    fn the_lean_tools_fit_their_token_budget() {
        let tokens = crate::llm::estimate_tokens(&format!("[{}]", as_sent(&LEAN).join(",")));
        assert!(tokens <= 950, "{tokens} tokens");
    }

    #[test]
    fn the_tools_read_as_reviewed() {
        insta::assert_snapshot!("lean", as_sent(&LEAN).join("\n"));
        insta::assert_snapshot!("classic", as_sent(&CLASSIC).join("\n"));
    }
}
