//! Approval in Slack, against a mock that follows its documented errors, paging and rate limits.

use std::time::Duration;

use serde_json::{Value, json};

use super::{Mock, hello_run, model_that_tries, result_of};
use crate::model_server::{Answer, ModelServer, Received};
use crate::support::{HELLO, Project, Ran};

const TOKEN: &str = "xoxb-1234567890-canary";
/// It would lose its last digit as a number.
const THREAD: &str = "1700000000.000100";
const MINE: &str = "// mine\n";

fn said(user: &str, text: &str) -> Value {
    json!({"type": "message", "user": user, "text": text, "thread_ts": THREAD})
}

fn error(name: &str) -> Answer {
    Answer::json(&json!({"ok": false, "error": name}))
}

/// What Slack answers when every thread holds `replies`: one a page, after the parent.
fn documented(request: &Received, replies: &[Value]) -> Answer {
    let (method, query) = request.path.split_once('?').unwrap_or((&request.path, ""));
    let parameter = |name| query.split('&').find_map(|pair| pair.strip_prefix(name));
    match method {
        _ if request.authorization != Some(format!("Bearer {TOKEN}")) => error("invalid_auth"),
        "/chat.postMessage" if request.body["channel"] != "#kernels" => error("channel_not_found"),
        "/chat.postMessage" => Answer::json(&json!({"ok": true, "channel": "C1", "ts": THREAD})),
        "/conversations.replies" if parameter("channel=") != Some("C1") => error("channel_not_found"),
        "/conversations.replies" if parameter("ts=") != Some(THREAD) => error("thread_not_found"),
        "/conversations.replies" => {
            let page = parameter("cursor=").map_or(0, |cursor| cursor.strip_suffix("%3D").unwrap().parse().unwrap());
            let parent = json!({"user": "UBOT", "bot_id": "B1", "text": "Approval needed", "ts": THREAD});
            let messages: Vec<_> = [&parent].into_iter().chain(replies.get(page)).collect();
            let next = if page + 1 < replies.len() { format!("{}=", page + 1) } else { String::new() };
            Answer::json(&json!({"ok": true, "messages": messages, "has_more": !next.is_empty(),
                "response_metadata": {"next_cursor": next}}))
        }
        _ => error("unknown_method"),
    }
}

/// A run in which `model` overwrites a file of the user's.
fn run(slack: &Mock, model: &ModelServer, minutes: f64, token: &str) -> (Project, Ran) {
    let project = Project::with_kernel(MINE);
    project.user_config(&format!(
        "approve = ['overwrite']\napproval_minutes = {minutes}\nslack_url = '{}'\n\
         slack_channel = '#kernels'\nslack_users = ['UANN']",
        slack.url()
    ));
    let ran = hello_run(&project, model, &[]).env("SLACK_BOT_TOKEN", token).output().unwrap().into();
    (project, ran)
}

#[test]
fn only_a_listed_persons_answer_counts_on_whatever_page() {
    let mut by_app = said("UANN", "yes");
    by_app["bot_id"] = "B2".into();
    let mut questions = 0;
    let slack = Mock::start(move |request| {
        questions += usize::from(request.path == "/chat.postMessage");
        let verdict = said("UANN", if questions == 1 { "no" } else { "Yes" });
        documented(request, &[said("UEVE", "yes"), by_app.clone(), said("UANN", "yes, but wait"), verdict])
    });
    let model = model_that_tries(&[&format!("// <!channel> <@UANN> https://example.com {TOKEN}\n")]);
    let (project, ran) = run(&slack, &model, 5.0, TOKEN);
    ran.exits(0);
    assert!(result_of(&model, 0).contains("said no"));
    assert_eq!(project.read("os/kernel.c"), HELLO);
    let post = slack.received()[0].body.clone();
    let text = post["text"].as_str().unwrap();
    assert!(["sandbox: seccomp", "-// mine", "&lt;!channel&gt;"].iter().all(|part| text.contains(part)), "{text}");
    assert!(["<", "://", TOKEN].iter().all(|live| !text.contains(live)), "{text}");
    assert_eq!((&post["unfurl_links"], &post["link_names"]), (&json!(false), &Value::Null));
}

#[test]
fn rate_limits_and_passing_faults_are_waited_out() {
    let mut count = 0;
    let slack = Mock::start(move |request| {
        count += 1;
        match count {
            1 => Answer::status(429, r#"{"ok":false,"error":"ratelimited"}"#).header("Retry-After", "3"),
            3 => error("team_added_to_org"),
            4 => Answer::json(&json!({"ok": true, "messages": [{"blocks": []}], "a_new_field": 1})),
            _ => documented(request, &[said("UANN", "yes")]),
        }
    });
    run(&slack, &model_that_tries(&[]), 5.0, TOKEN).1.exits(0);
    let times: Vec<_> = slack.log.lock().unwrap().iter().map(|(time, _)| *time).collect();
    assert!(times.len() == 5 && times[1] - times[0] >= Duration::from_secs(3), "{times:?}");
}

#[test]
fn an_unanswered_thread_stops_the_run() {
    let slack = Mock::start(|request| documented(request, &[said("UEVE", "yes")]));
    let (project, ran) = run(&slack, &model_that_tries(&[]), 0.05, TOKEN);
    ran.exits(3).says("nobody answered").says("resume");
    assert_eq!(project.read("os/kernel.c"), MINE);
    assert_eq!(slack.received().last().unwrap().body["thread_ts"], THREAD);
}

#[test]
fn a_refusal_by_slack_is_named_and_is_no_yes() {
    for (name, advice) in [("token_revoked", "SLACK_BOT_TOKEN"), ("missing_scope", "channels:history")] {
        let slack =
            Mock::start(move |request| if request.body.is_null() { error(name) } else { documented(request, &[]) });
        let (project, ran) = run(&slack, &model_that_tries(&[]), 5.0, TOKEN);
        assert!(!format!("{:?}", ran.exits(3).says(name).says(advice)).contains(TOKEN));
        assert_eq!(project.read("os/kernel.c"), MINE);
    }
    let slack = Mock::start(|request| documented(request, &[]));
    run(&slack, &model_that_tries(&[]), 5.0, "").1.exits(2).says("SLACK_BOT_TOKEN");
    run(&slack, &model_that_tries(&[]), 5.0, "xoxb-another-token").1.exits(3).says("invalid_auth");
}
