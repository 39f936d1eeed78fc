//! Keys reach their server and nothing else, and a local request stays local.

use std::path::Path;

use super::*;
use crate::model_server::{ModelServer, Props};

const KEY: &str = "canary-4f9d2c71e0";
const PROXY_VARIABLES: [&str; 6] = ["http_proxy", "HTTP_PROXY", "https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"];

/// As llama-server with `--api-key`, but it repeats a wrong key in its complaint.
fn wanting(authorization: String, answers: impl IntoIterator<Item = Answer>) -> ModelServer {
    ModelServer::scripted(answers).intercept(move |request| {
        let refused = request.path != "/v1/models" && request.authorization.as_ref() != Some(&authorization);
        refused.then(|| Answer::error(401, "authentication_error", &format!("Invalid: {:?}", request.authorization)))
    })
}

fn everything_in(folder: &Path) -> String {
    let read = |path: &Path| match std::fs::read(path) {
        Ok(bytes) => String::from_utf8_lossy(&bytes).into_owned(),
        Err(_) if path.is_dir() => everything_in(path),
        Err(_) => String::new(),
    };
    std::fs::read_dir(folder).unwrap().map(|entry| read(&entry.unwrap().path())).collect()
}

fn keys_seen(server: &ModelServer) -> Vec<String> {
    let mut seen: Vec<String> = server.received().into_iter().filter_map(|request| request.authorization).collect();
    seen.dedup();
    seen
}

#[test]
fn a_key_is_in_no_output_journal_report_or_prompt() {
    let slack = "slack-canary-77aa";
    let echo = format!("I saw {KEY} and {slack}");
    let server = wanting(
        format!("Bearer {KEY}"),
        [
            Answer::error(503, "busy", &echo),
            Answer::call("read_file", json!({"filename": "notes.h"})).reasoning(&echo),
            write_hello().and_call("thinking", json!({"justification": echo})),
            Answer::call("finish", json!({"answer": echo, "expect": ["hello"]})),
        ],
    );
    let project = Project::new();
    project.write("os/notes.h", format!("// the key is {KEY}\n"));
    let mut command = project.command(&[&format!("print hello, not {KEY}"), "--json", "--api-url", &server.url()]);
    let ran = ran(command.env("MARAGING_API_KEY", format!(" {KEY}\n")).env("SLACK_BOT_TOKEN", slack)).exits(0);
    let prompts = Value::from(server.requests()).to_string();
    assert!(prompts.contains("the key is [redacted]"));
    let records = everything_in(&project.root().join(".maraging/runs"));
    assert!(records.contains("<html") && records.contains("\"finished\""), "the report and the journal were read");
    for (place, text) in [("stdout", ran.stdout), ("stderr", ran.stderr), ("prompts", prompts), ("records", records)] {
        assert!(text.contains("[redacted]") && !text.contains(KEY) && !text.contains(slack), "{place}: {text}");
    }
}

#[test]
fn a_wrong_key_is_named_by_its_variable_and_not_shown() {
    let server = wanting("Bearer another".into(), []);
    let ran = ran(goal(&Project::new(), &server.url(), 1).env("LLAMA_API_KEY", KEY));
    let ran = ran.exits(3).says("refuses the API key in LLAMA_API_KEY").says("Bearer [redacted]");
    assert!(!format!("{ran:?}").contains(KEY));
}

#[test]
fn a_key_that_cannot_be_sent_is_reported_and_not_shown() {
    let server = ModelServer::scripted([]);
    let ran = ran(goal(&Project::new(), &server.url(), 1).env("MARAGING_API_KEY", format!("{KEY}\nmore")));
    assert!(!format!("{:?}", ran.exits(3).says("line break")).contains(KEY));
}

#[test]
fn a_login_in_the_url_is_sent_and_never_shown() {
    use base64::Engine;
    let login = base64::engine::general_purpose::STANDARD.encode(format!("me:{KEY}"));
    let server = wanting(format!("Basic {login}"), [sum(1), Answer::error(400, "bad", KEY)]);
    let project = Project::new();
    let ran = ran(&mut goal(&project, &format!("me:{KEY}@{}", server.address()), 2)).exits(3).says("[redacted]");
    assert_eq!(server.request_count(), 2);
    assert!(!format!("{ran:?}{}", everything_in(&project.root())).contains(KEY));
}

#[test]
fn the_key_for_openai_goes_to_a_local_server_only_if_it_asks() {
    let (open, closed) = (ModelServer::scripted([sum(1)]), wanting(format!("Bearer {KEY}"), [sum(1)]));
    for server in [&open, &closed] {
        ran(goal(&Project::new(), &server.url(), 1).env("OPENAI_API_KEY", KEY)).exits(1);
    }
    assert_eq!([keys_seen(&open), keys_seen(&closed)], [vec![], vec![format!("Bearer {KEY}")]]);
}

#[test]
fn the_vision_server_does_not_get_the_model_servers_key() {
    let [model, vision] =
        [(); 2].map(|()| ModelServer::start(Props { vision: true, ..Props::default() }, |_| Answer::text("hi")));
    let project = Project::new();
    let mut doctor = project.command(&["doctor", "--api-url", &model.url(), "--vision-url", &vision.url()]);
    ran(doctor.env("MARAGING_API_KEY", KEY).env("PATH", ""));
    assert_eq!(vision.request_count(), 1);
    assert_eq!([keys_seen(&model), keys_seen(&vision)], [vec![format!("Bearer {KEY}")], vec![]]);
}

#[test]
fn proxy_variables_divert_only_a_url_that_is_not_local() {
    let (server, proxy) = (ModelServer::scripted([sum(1), sum(1)]), ModelServer::scripted([sum(1), sum(2)]));
    let through_proxy = |url: &str, replies| {
        let variables = PROXY_VARIABLES.map(|name| (name, format!("http://{}", proxy.address())));
        ran(goal(&Project::new(), url, replies).envs(variables).envs([("LLAMA_API_KEY", KEY), ("OPENAI_API_KEY", KEY)]))
    };
    for host in ["127.0.0.1", "LOCALHOST"] {
        through_proxy(&server.url().replace("127.0.0.1", host), 1).exits(1);
    }
    assert_eq!((server.request_count(), proxy.received().len()), (2, 0));

    // Only the proxy is ever connected to: no such name exists.
    let remote = through_proxy("http://model.invalid", 2).exits(1);
    assert_eq!((proxy.request_count(), keys_seen(&proxy)), (2, vec![]));
    assert_eq!(remote.stderr.matches("model.invalid").count(), 1, "announced once: {}", remote.stderr);
}

#[test]
fn no_redirect_is_followed() {
    let elsewhere = ModelServer::scripted([sum(1)]);
    for status in [301, 302, 303, 307, 308] {
        let redirect = Answer::status(status, "").header("Location", &elsewhere.url());
        let server = ModelServer::scripted([]).intercept(move |_| Some(redirect.clone()));
        ran(&mut goal(&Project::new(), &server.url(), 1)).exits(3).says(&format!("a redirect to {}", elsewhere.url()));
    }
    assert_eq!(elsewhere.received().len(), 0);
}
