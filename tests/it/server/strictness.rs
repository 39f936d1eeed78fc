//! The scripted server refuses what a real one would: the tests that rely on that could otherwise not fail.

use std::io::{Read, Write};

use serde_json::{Value, json};

use crate::model_server::{Answer, ModelServer, Props};

fn post(server: &ModelServer, messages: &Value) -> String {
    let body = json!({"messages": messages}).to_string();
    let mut stream = std::net::TcpStream::connect(server.address()).unwrap();
    write!(stream, "POST /v1/chat/completions HTTP/1.1\r\nContent-Length: {}\r\n\r\n{body}", body.len()).unwrap();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).unwrap();
    answer
}

#[test]
fn the_scripted_server_refuses_malformed_and_oversized_requests() {
    let server = ModelServer::start(Props { context_tokens: 100, ..Props::default() }, |_| Answer::text("accepted"));
    let user = |content: Value| json!({"role": "user", "content": content});
    let call = |arguments| json!({"role": "assistant", "tool_calls": [{"id": "a", "function": {"name": "f", "arguments": arguments}}]});
    let (hi, result) = (user("hi".into()), json!({"role": "tool", "tool_call_id": "a", "content": "ok"}));
    let cases = [
        (json!([hi, call("{}"), result]), "accepted"),
        (json!([user("word ".repeat(200).into())]), "exceed_context_size_error"),
        (json!([hi, result]), "orphaned"),
        (json!([hi, call("{}"), hi]), "has no result"),
        (json!([hi, call("{"), result]), "Failed to parse tool call arguments"),
        (json!([user(json!([{"type": "image_url"}]))]), "image input is not supported"),
    ];
    for (messages, answer) in &cases {
        assert!(post(&server, messages).contains(answer), "{messages}");
    }
    assert_eq!(server.malformed().len(), 4);
    assert_eq!(server.requests()[0]["messages"], cases[0].0);
}
