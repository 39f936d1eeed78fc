//! The tools, as a scripted model or an MCP client meets them.

mod checkpoints;
pub mod classic;
mod files;
mod finish;
mod machine;
mod mcp;
mod vision;

use serde_json::{Value, json};

use crate::model_server::{Answer, ModelServer, Props};
use crate::support::{Project, Ran};

/// Prints `ready`, then each key that is typed.
pub const ECHO: &str = r#"#include "irq.h"
#include "io.h"
#include "vga.h"
static void on_key(void) {
    char typed = key_to_ascii(inb(0x60));
    if (typed) vga_putc(typed);
}
void kernel_main(void) {
    irq_install(1, on_key);
    vga_print("ready\n");
    for (;;) __asm__("hlt");
}
"#;

const RED_BOX: &str = r#"#include "gfx.h"
void kernel_main(void) {
    gfx_mode(320, 200);
    gfx_rect(100, 50, 40, 30, 0xff0000);
}
"#;

fn write(filename: &str, text: &str) -> Answer {
    Answer::call("write_file", json!({"filename": filename, "text": text}))
}

fn finish() -> Answer {
    Answer::call("finish", json!({"answer": "done"}))
}

/// The text of each tool result in a request, in order.
fn results_in(request: &Value) -> Vec<String> {
    let results = request["messages"].as_array().unwrap().iter().filter(|message| message["role"] == "tool");
    results.map(|message| message["content"].as_str().unwrap().to_owned()).collect()
}

/// The data URLs in a request.
fn pictures_in(request: &Value) -> Vec<&str> {
    let parts = request["messages"].as_array().unwrap().iter().filter_map(|message| message["content"].as_array());
    parts.flatten().filter_map(|part| part["image_url"]["url"].as_str()).collect()
}

#[track_caller]
fn assert_holds(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in:\n{text}");
}

/// A run that has ended.
struct Talk {
    ran: Ran,
    requests: Vec<Value>,
}

impl Talk {
    /// Gives the answers, and then one more with no call, so that the last request holds every result.
    fn scripted(project: &Project, args: &[&str], answers: impl IntoIterator<Item = Answer>) -> Self {
        Self::scripted_with(Props::default(), project, args, answers)
    }

    fn scripted_with(
        props: Props,
        project: &Project,
        args: &[&str],
        answers: impl IntoIterator<Item = Answer>,
    ) -> Self {
        let answers: Vec<Answer> = answers.into_iter().chain([Answer::text("That is all.")]).collect();
        let limit = answers.len().to_string();
        Self::with(
            &ModelServer::scripted_with(props, answers),
            project,
            &[args, &["--max-iterations", &limit]].concat(),
        )
    }

    fn with(server: &ModelServer, project: &Project, args: &[&str]) -> Self {
        let ran = project.run(&[&["--json", "--api-url", &server.url(), "--goal", "draw a red box"], args].concat());
        assert!(matches!(ran.code, Some(0 | 1)), "{ran:#?}");
        assert_eq!(server.malformed(), [""; 0]);
        Self { ran, requests: server.requests() }
    }

    fn results(&self) -> Vec<String> {
        results_in(self.requests.last().unwrap())
    }

    /// Asserts that there is one result for each part, and that it holds it.
    #[track_caller]
    fn told(&self, parts: &[&str]) -> &Self {
        let results = self.results();
        assert_eq!(results.len(), parts.len(), "{results:#?}");
        for (result, part) in results.iter().zip(parts) {
            assert_holds(result, part);
        }
        self
    }

    fn events(&self, kind: &str) -> Vec<Value> {
        self.ran.events().into_iter().filter(|event| event["event"] == kind).collect()
    }

    /// How each observed kernel was booted.
    fn boots(&self) -> Vec<Value> {
        self.events("observed").iter().map(|event| event["observation"]["boot"].clone()).collect()
    }

    /// Asserts what the verdict rests on, and returns the summary. `None` is not proved.
    #[track_caller]
    fn proved_by(&self, proof: Option<&str>) -> Value {
        let summary = self.events("finished").remove(0);
        let exit = Some(i32::from(proof.is_none()));
        assert_eq!((summary["proof"].as_str(), self.ran.code), (proof, exit), "{summary}\n{:#?}", self.results());
        summary
    }
}
