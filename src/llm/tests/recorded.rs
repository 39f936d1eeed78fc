//! An extra: replays exchanges recorded from a real llama-server, where a folder of them lies beside the repository.

use std::path::Path;

use super::*;
use crate::llm::Message;
use crate::llm::discovery::Discovery;
use crate::llm::fault::Fault;

/// What the client makes of one exchange, in a few words.
fn outcome(status: u16, body: &str) -> String {
    let messages = [Message::Picture { text: String::new(), path: String::new(), png: Some([0].into()) }];
    let request = Request { messages: &messages, ..Request::default() };
    if status != 200 {
        return format!("{:?}", Fault::from_body(status, body).cause(&request));
    }
    let reply = read(body.as_bytes().chunks(7), &request).unwrap();
    let cached = reply.usage.map(|usage| usage.cached_tokens);
    format!("{:?} {:?} {} cut off: {}, cached: {cached:?}", reply.reasoning, reply.text, summary(&reply), reply.cut_off)
}

#[test]
fn recorded_exchanges_are_read_as_the_server_meant_them() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/facts/llama-server");
    if !folder.is_dir() {
        return eprintln!("skipped: this extra needs recordings in {}", folder.display());
    }
    let answer = |name: &str| {
        let recording = std::fs::read_to_string(folder.join(name).with_extension("txt")).unwrap();
        let (head, body) = recording.split_once("\n< ").unwrap().1.split_once("\n\n").unwrap();
        (head[..3].parse().unwrap(), body.to_owned())
    };
    let expected = [
        ("auth-missing", "Key"),
        ("image-corrupt", "Rejected(Image)"),
        ("image-no-mmproj", "Rejected(Image)"),
        ("overflow", "ContextOverflow { context_tokens: Some(512) }"),
        ("overflow-stream", "ContextOverflow { context_tokens: Some(512) }"),
        ("overflow-while-generating", "cut off: true"),
        ("json-schema-length", "cut off: true"),
        ("parallel-false", "}],[\"press_key\",{"),
        ("stream-parallel-true", "}],[\"press_key\",{"),
        ("stream-reasoning", "\"Two plus two.\" \"4\" [] cut off: false, cached: Some(4)"),
        ("stream-text-usage-progress", "A colour is a\" [] cut off: true, cached: Some(24)"),
        ("stream-tool-call", "[[\"press_key\",{\"key\":\"enter\"}]] cut off: false, cached: Some(192)"),
        ("stream-tool-call-cut-by-length", "[[\"write_kernel\",\"problem\"]] cut off: true"),
        ("tool-call", "[[\"press_key\",{\"key\":\"enter\"}]] cut off: false"),
        ("tool-call-cut-by-length", "[[\"write_kernel\",\"problem\"]] cut off: true"),
        ("tool-call-cut-early", "[] cut off: true"),
    ];
    for (name, wanted) in expected {
        let (status, body) = answer(name);
        let outcome = outcome(status, &body);
        assert!(outcome.contains(wanted), "{name}: {outcome}");
    }
    let json = |name| serde_json::from_str(&answer(name).1).unwrap();
    let info = Discovery { props: json("props-vision"), models: json("models") }.info(None);
    assert_eq!((info.context_tokens, info.vision, info.supports_tools), (Some(4096), Some(true), Some(false)));
}
