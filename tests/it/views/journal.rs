//! Made-up journals, for runs that would take too long to make.

use std::io::Cursor;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::support::Project;

pub const RUN: &str = "20300101-000000";

#[derive(Default)]
pub struct Journal {
    events: Vec<Value>,
}

impl Journal {
    pub fn add(&mut self, kind: &str, mut fields: Value) -> &mut Self {
        fields["event"] = kind.into();
        self.events.push(fields);
        self
    }

    pub fn start(&mut self, goal: &str, resumed: bool) -> &mut Self {
        let fields = json!({
            "run": RUN, "goal": goal, "checks": [], "resumed": resumed,
            "model": "scripted", "machine": "QEMU", "tools": "lean", "sandbox": "seccomp",
        });
        self.add("started", fields)
    }

    pub fn reply(&mut self, iteration: u32, reasoning: &str) -> &mut Self {
        let usage = json!({ "prompt_tokens": 1000, "cached_tokens": 900, "completion_tokens": 50 });
        self.add(
            "replied",
            json!({ "iteration": iteration, "text": "", "reasoning": reasoning, "usage": usage, "ms": 900 }),
        )
    }

    pub fn observe(&mut self, outcome: &str, text: &str, screenshot: &str) -> &mut Self {
        let colors = json!([{ "row": 0, "column": 0, "length": 4, "attribute": 0x1E }]);
        let screen = json!({ "mode": "text", "width": 720, "height": 400, "text": text, "colors": colors });
        self.add(
            "observed",
            json!({ "observation": { "outcome": outcome, "screen": screen, "screenshot": screenshot } }),
        )
    }

    /// Stores the events a second apart and then `tail`, and returns where the report will be.
    pub fn store(&self, project: &Project, tail: &str) -> PathBuf {
        let line = |(second, event): (i64, _)| {
            format!(
                "{}\n",
                json!({ "at": jiff::Timestamp::from_second(1_893_456_000 + second).unwrap(), "event": event })
            )
        };
        let lines: String = (0..).zip(&self.events).map(line).collect();
        let text = format!("{}\n{lines}{tail}", json!({ "version": 1, "run": RUN }));
        project.write(format!(".maraging/runs/{RUN}/journal.jsonl"), text).with_file_name("report.html")
    }
}

/// A square picture.
pub fn png(side: u32, mut pixel: impl FnMut() -> [u8; 3]) -> Vec<u8> {
    let mut png = Cursor::new(Vec::new());
    image::RgbImage::from_fn(side, side, |_, _| image::Rgb(pixel()))
        .write_to(&mut png, image::ImageFormat::Png)
        .unwrap();
    png.into_inner()
}
