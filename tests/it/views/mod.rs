//! What people see: the terminal, the report and the `memory` command.

mod browser;
mod journal;
mod memory;
mod picture;
mod report;
mod terminal;

use serde_json::json;

use crate::model_server::Answer;

fn write_kernel(source: &str, why: &str) -> Answer {
    Answer::call("write_file", json!({ "filename": "kernel.c", "text": source, "why": why }))
}

fn finish(answer: &str) -> Answer {
    Answer::call("finish", json!({ "answer": answer }))
}
