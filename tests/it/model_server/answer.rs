//! What the scripted server says to one request, and the ways in which saying it can go wrong.

use std::io::{self, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use serde_json::{Value, json};

use super::ledger::{Size, tokens};

static CALLS_MADE: AtomicUsize = AtomicUsize::new(0);

/// One answer to a chat request. Streamed as llama-server does.
#[derive(Clone, Default)]
pub struct Answer {
    text: String,
    reasoning: String,
    /// Name and arguments.
    calls: Vec<(String, String)>,
    cut_off: bool,
    /// A status and a body, in place of a reply.
    verbatim: Option<(u16, String)>,
    headers: String,
    delivery: Delivery,
    without_usage: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Delivery {
    #[default]
    Prompt,
    Plain,
    Slow(Duration),
    Dropped,
    Stalled,
    Endless,
    Never,
}

impl Answer {
    pub fn text(text: &str) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    pub fn steps(steps: Value) -> Self {
        Self::text(&json!({ "steps": steps }).to_string())
    }

    pub fn call(name: &str, arguments: Value) -> Self {
        Self::default().and_call(name, arguments)
    }

    /// Adds another call to the same reply.
    pub fn and_call(mut self, name: &str, arguments: Value) -> Self {
        self.calls.push((name.into(), arguments.to_string()));
        self
    }

    /// Arguments exactly as given, JSON or not.
    pub fn raw_call(name: &str, arguments: &str) -> Self {
        Self { calls: vec![(name.into(), arguments.into())], ..Self::default() }
    }

    pub fn reasoning(self, reasoning: &str) -> Self {
        Self { reasoning: reasoning.into(), ..self }
    }

    /// `finish_reason: "length"`.
    pub fn cut_off(self) -> Self {
        Self { cut_off: true, ..self }
    }

    /// This body, exactly.
    pub fn status(code: u16, body: &str) -> Self {
        Self { verbatim: Some((code, body.into())), ..Self::default() }
    }

    pub fn json(body: &Value) -> Self {
        Self::status(200, &body.to_string())
    }

    /// An error in llama-server's shape.
    pub fn error(code: u16, kind: &str, message: &str) -> Self {
        Self::status(code, &json!({"error": {"code": code, "message": message, "type": kind}}).to_string())
    }

    pub fn loading() -> Self {
        Self::error(503, "unavailable_error", "Loading model")
    }

    pub fn not_found() -> Self {
        Self::error(404, "not_found_error", "File Not Found")
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers += &format!("{name}: {value}\r\n");
        self
    }

    /// One JSON object, although a stream was asked for.
    pub fn plain(self) -> Self {
        Self { delivery: Delivery::Plain, ..self }
    }

    pub fn without_usage(self) -> Self {
        Self { without_usage: true, ..self }
    }

    /// With this pause before each event.
    pub fn slow(self, pause: Duration) -> Self {
        Self { delivery: Delivery::Slow(pause), ..self }
    }

    /// The connection closes half way through the stream.
    pub fn dropped(self) -> Self {
        Self { delivery: Delivery::Dropped, ..self }
    }

    /// The server falls silent half way through the stream.
    pub fn stalled(self) -> Self {
        Self { delivery: Delivery::Stalled, ..self }
    }

    /// The content is repeated until the client hangs up.
    pub fn endless(self) -> Self {
        Self { delivery: Delivery::Endless, ..self }
    }

    /// Never answers.
    pub fn silence() -> Self {
        Self { delivery: Delivery::Never, ..Self::default() }
    }

    pub(super) fn send(&self, stream: &TcpStream, request: &Value, size: Size) -> io::Result<()> {
        let streams = request["stream"] == true && self.delivery != Delivery::Plain;
        let (status, pieces) = match &self.verbatim {
            Some((status, body)) => (*status, vec![body.clone()]),
            None if streams => (200, self.events(request, size)),
            None => (200, vec![self.whole(size).to_string()]),
        };
        let kind = match pieces[0].chars().next() {
            Some('<') => "text/html",
            Some('{') => "application/json",
            _ => "text/event-stream",
        };
        let head = format!(
            "HTTP/1.1 {status} Scripted\r\nContent-Type: {kind}\r\nTransfer-Encoding: chunked\r\nConnection: close\r\n{}\r\n",
            self.headers
        );
        let wait_for_hang_up = || io::copy(&mut { stream }, &mut io::sink()).map(drop);
        if self.delivery == Delivery::Never {
            return wait_for_hang_up();
        }
        { stream }.write_all(head.as_bytes())?;
        let chunk = |piece: &str| { stream }.write_all(format!("{:x}\r\n{piece}\r\n", piece.len()).as_bytes());
        let content = || pieces.iter().take_while(|piece| !piece.contains("\"finish_reason\":\""));
        match self.delivery {
            Delivery::Dropped | Delivery::Stalled => {
                content().take(content().count().div_ceil(2).max(1)).try_for_each(|piece| chunk(piece))?;
                return if self.delivery == Delivery::Stalled { wait_for_hang_up() } else { Ok(()) };
            }
            Delivery::Endless => content().cycle().try_for_each(|piece| chunk(piece))?,
            Delivery::Slow(pause) => pieces.iter().try_for_each(|piece| {
                std::thread::sleep(pause);
                chunk(piece)
            })?,
            _ => chunk(&pieces.concat())?,
        }
        chunk("")
    }

    fn events(&self, request: &Value, size: Size) -> Vec<String> {
        let delta = |delta: Value| json!({"choices": [{"finish_reason": null, "index": 0, "delta": delta}]});
        let mut events = vec![delta(json!({"role": "assistant", "content": null}))];
        if request["return_progress"] == true {
            events[0]["prompt_progress"] =
                json!({"total": size.prompt, "cache": size.cached, "processed": size.cached});
        }
        events.extend(thirds(&self.reasoning).map(|piece| delta(json!({"reasoning_content": piece}))));
        events.extend(thirds(&self.text).map(|piece| delta(json!({"content": piece}))));
        for (index, (name, arguments)) in self.calls.iter().enumerate() {
            let mut opening = wire_call(name, "");
            opening["index"] = index.into();
            let rest = thirds(arguments).map(|piece| json!({"index": index, "function": {"arguments": piece}}));
            events.extend([opening].into_iter().chain(rest).map(|call| delta(json!({"tool_calls": [call]}))));
        }
        events.push(json!({"choices": [{"finish_reason": self.finish_reason(), "index": 0, "delta": {}}]}));
        if request["stream_options"]["include_usage"] == true {
            events.push(json!({"choices": [], "usage": self.usage(size)}));
        }
        events.iter().map(|event| format!("data: {event}\n\n")).chain(["data: [DONE]\n\n".into()]).collect()
    }

    fn whole(&self, size: Size) -> Value {
        let calls: Vec<Value> = self.calls.iter().map(|(name, arguments)| wire_call(name, arguments)).collect();
        let content = (!self.text.is_empty()).then_some(&self.text);
        let message =
            json!({"role": "assistant", "content": content, "reasoning_content": self.reasoning, "tool_calls": calls});
        json!({"choices": [{"finish_reason": self.finish_reason(), "message": message}], "usage": self.usage(size)})
    }

    fn finish_reason(&self) -> &str {
        match (self.cut_off, self.calls.is_empty()) {
            (true, _) => "length",
            (false, true) => "stop",
            (false, false) => "tool_calls",
        }
    }

    fn usage(&self, size: Size) -> Value {
        if self.without_usage {
            return Value::Null;
        }
        let calls = self.calls.iter().flat_map(|(name, arguments)| [name, arguments]);
        let written: usize = calls.chain([&self.text, &self.reasoning]).map(|text| tokens(text)).sum();
        json!({
            "prompt_tokens": size.prompt, "completion_tokens": written, "total_tokens": size.prompt + written,
            "prompt_tokens_details": {"cached_tokens": size.cached},
        })
    }
}

fn wire_call(name: &str, arguments: &str) -> Value {
    let id = format!("s{:08}", CALLS_MADE.fetch_add(1, Ordering::Relaxed));
    json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments}})
}

fn thirds(text: &str) -> impl Iterator<Item = String> {
    let characters: Vec<char> = text.chars().collect();
    characters.chunks(characters.len().div_ceil(3).max(1)).map(String::from_iter).collect::<Vec<_>>().into_iter()
}
