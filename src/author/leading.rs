//! Leads a model that must call tools, and has only talked: a grammar holds its next reply to calls.

use anyhow::Result;
use serde_json::{Value, json};

use super::primer::{Calls, Primer};
use super::{KERNEL, prompts};
use crate::check::strict_object;
use crate::config::ToolSet;
use crate::tools;
use crate::workbench::Workbench;

/// A change and its proof. Given room for more, a small model repeats itself.
const MAX_CALLS: usize = 2;

/// The schema of a list of calls.
pub(super) fn form(bench: &Workbench) -> Result<Value> {
    let only = |word: &str| json!({"type": "string", "enum": [word]});
    let call = |name: &str, arguments: Value| strict_object(json!({"name": only(name), "arguments": arguments}));
    if lacks_a_kernel(bench)? {
        let text = json!({"type": "string"});
        let write = call("write_file", strict_object(json!({"why": text, "filename": only(KERNEL), "text": text})));
        let calls = [write, call("finish", strict_object(json!({ "answer": text })))];
        return Ok(json!({"type": "array", "prefixItems": calls, "minItems": 2, "maxItems": 2}));
    }
    let calls: Vec<_> = tools::schemas(bench).into_iter().map(|tool| call(&tool.name, tool.parameters)).collect();
    Ok(json!({"type": "array", "items": {"anyOf": calls}, "minItems": 1, "maxItems": MAX_CALLS}))
}

/// What guided mode would show, with its example as calls. `None` unless an ordinary program is all that is missing.
pub(super) fn lesson(bench: &Workbench) -> Result<Option<String>> {
    if !lacks_a_kernel(bench)? {
        return Ok(None);
    }
    let Primer { hosted: Some(instructions), request, code, .. } = Primer::new(bench, Calls::Needed)? else {
        return Ok(None);
    };
    let calls = json!([
        {"name": "write_file", "arguments": {"why": "first version", "filename": KERNEL, "text": code}},
        {"name": "finish", "arguments": {"answer": "Done."}},
    ]);
    let other_goal = request.lines().next().unwrap_or_default();
    let example = format!("An example. {other_goal}\n{calls}");
    Ok(Some(prompts::paragraphs([instructions, example, format!("Now yours. {}", prompts::goal(&bench.spec.goal))])))
}

fn lacks_a_kernel(bench: &Workbench) -> Result<bool> {
    let may_write =
        bench.config.tools == ToolSet::Lean && !bench.config.freeze_sources && !bench.workspace.is_project();
    Ok(may_write && bench.workspace.source_names()?.is_empty())
}
