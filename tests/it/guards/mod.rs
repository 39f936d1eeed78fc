//! The defences: source check, sandboxes, audit and approval gates. Every canary and server is the test's own.

mod audit;
mod canary;
mod gates;
mod interruptions;
mod limits;
mod ownership;
mod security_page;
mod slack;
mod tools;
mod typed;
mod workspace;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use serde_json::json;

use crate::model_server::{Answer, ModelServer, Received};
use crate::support::{HELLO, Project};

/// A stand-in for a web service, on loopback.
struct Mock {
    server: ModelServer,
    log: Arc<Mutex<Vec<(Instant, Received)>>>,
}

impl Mock {
    fn start(mut answer: impl FnMut(&Received) -> Answer + Send + 'static) -> Self {
        let log = Arc::new(Mutex::new(Vec::new()));
        let servers_log = log.clone();
        let server = ModelServer::scripted([]).intercept(move |request| {
            servers_log.lock().unwrap().push((Instant::now(), request.clone()));
            Some(answer(request))
        });
        Self { server, log }
    }

    fn url(&self) -> String {
        format!("http://{}", self.server.address())
    }

    fn received(&self) -> Vec<Received> {
        self.log.lock().unwrap().iter().map(|(_, request)| request.clone()).collect()
    }
}

fn write_kernel(text: &str) -> Answer {
    Answer::call("write_file", json!({"filename": "kernel.c", "text": text, "why": "to go on"}))
}

fn finish() -> Answer {
    Answer::call("finish", json!({"answer": "done"}))
}

/// A model that tries each source, then writes a sound kernel and finishes.
fn model_that_tries(sources: &[&str]) -> ModelServer {
    ModelServer::scripted(sources.iter().chain([&HELLO]).map(|source| write_kernel(source)).chain([finish()]))
}

/// The binary, set to have `model` make a kernel that says hello.
fn hello_run(project: &Project, model: &ModelServer, args: &[&str]) -> std::process::Command {
    project.command(&[&["print hello", "--expect", "hello", "--api-url", &model.url()], args].concat())
}

/// What the model was told of the call in its reply of this index.
fn result_of(model: &ModelServer, reply: usize) -> String {
    let messages = model.requests()[reply + 1]["messages"].as_array().unwrap().clone();
    messages.iter().rfind(|message| message["role"] == "tool").unwrap()["content"].to_string()
}

/// Lends the project's home the guest that scripts/prepare-microvm made.
fn lend_microvm_guest(project: &Project) {
    let cache = std::env::var_os("XDG_CACHE_HOME").map_or(std::env::home_dir().unwrap().join(".cache"), PathBuf::from);
    let guest = Path::new("maraging-loop/microvm-1");
    let link = project.home().join(".cache").join(guest);
    std::fs::create_dir_all(link.parent().unwrap()).unwrap();
    std::os::unix::fs::symlink(cache.join(guest), link).unwrap();
}

/// The content of every file beneath `folder`, links aside.
fn contents(folder: &Path) -> Vec<Vec<u8>> {
    let entries = folder.read_dir().unwrap().map(Result::unwrap);
    let read = |entry: std::fs::DirEntry| match entry.file_type().unwrap() {
        kind if kind.is_dir() => contents(&entry.path()),
        kind if kind.is_file() => vec![std::fs::read(entry.path()).unwrap()],
        _ => Vec::new(),
    };
    entries.flat_map(read).collect()
}
