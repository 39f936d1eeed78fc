//! A stand-in for Ollama, which takes a prompt of any length and drops what does not fit.

use super::*;
use crate::model_server::{ModelServer, Props};

const CONTEXT_TOKENS: usize = 4096;

/// Its model is loaded by the first request, and reads one example after another.
fn ollama() -> ModelServer {
    let mut names = ["keyboard_interrupt", "gdt_and_idt", "timer_interrupt", "ps2_mouse"].into_iter().cycle();
    let mut is_loaded = false;
    let read = move |_: &Value| Answer::call("read_file", json!({"filename": format!("{}.c", names.next().unwrap())}));
    ModelServer::start(Props::default(), read).intercept(move |request| {
        let loaded = is_loaded.then(|| json!({"name": "m:latest", "context_length": CONTEXT_TOKENS}));
        is_loaded |= request.is_chat();
        match request.path.as_str() {
            "/v1/models" => Some(Answer::json(&json!({"data": [{"id": "m:latest", "owned_by": "library"}]}))),
            "/api/ps" => Some(Answer::json(&json!({"models": Vec::from_iter(loaded)}))),
            _ => (!request.is_chat()).then(Answer::not_found),
        }
    })
}

#[test]
fn no_prompt_passes_ollamas_context_even_if_the_user_names_a_larger_one() {
    let server = ollama();
    ran(goal(&Project::new(), &server.url(), 8).args(["--context-tokens", "32768"])).exits(1).says("compacted");
    let sizes = server.prompt_tokens();
    assert!(sizes.len() >= 8 && sizes.iter().all(|&size| size < CONTEXT_TOKENS), "{sizes:?}");
}
