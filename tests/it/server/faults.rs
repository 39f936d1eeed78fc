//! What passes is waited out, what the request caused is mended, and the rest is named.

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::{Duration, Instant};

use super::*;
use crate::model_server::{MODEL, ModelServer, Port, Props};

const PAGE: &str = "<!DOCTYPE html><html><title>Router login</title><body>\x1b[2J</body></html>";

fn run_against(server: &ModelServer, replies: usize) -> Ran {
    ran(&mut goal(&Project::new(), &server.url(), replies))
}

#[test]
fn no_server_is_reported_without_a_retry_and_with_the_url_and_the_fix() {
    let port = Port::closed();
    let ran = ran(&mut goal(&Project::new(), &port.address(), 1));
    assert!(!ran.stderr.contains("Trying again"));
    ran.exits(3)
        .says(&format!("no model server at http://{}", port.address()))
        .says("maraging-loop serve")
        .says("--api-url");
}

#[test]
fn a_port_that_does_not_speak_the_protocol_is_reported_at_the_start() {
    let server = ModelServer::start(Props::default(), |_| sum(1)).intercept(|_| Some(Answer::silence()));
    let project = Project::new();
    project.user_config("silence_seconds = 1");
    ran(&mut goal(&project, &server.url(), 1)).exits(3).says("Something else listens there");
    ran(&mut goal(&project, &server.url().replace("http:", "https:"), 1)).exits(3).says("http:// against https://");
    ran(&mut goal(&project, "8080x:y", 1)).exits(2).says("not the address of a model server");
}

#[test]
fn a_run_is_proved_through_every_kind_of_passing_fault() {
    let faults = [
        Answer::error(500, "server_error", "out of luck"),
        Answer::loading(),
        Answer::status(502, PAGE),
        Answer::status(200, PAGE),
        Answer::json(&json!({"choices": []})),
        Answer::status(200, "data: {\"error\":{\"code\":500,\"message\":\"slot lost\"}}\n\n"),
        Answer::call("write_file", json!({"filename": "half.c", "text": "int half;"})).dropped(),
    ];
    let count = faults.len();
    let script = faults.into_iter().enumerate().flat_map(|(number, fault)| [fault, sum(number)]);
    let server = ModelServer::scripted(script.chain([write_hello().plain(), finish()]));
    let project = Project::new();
    let ran = ran(&mut goal(&project, &server.url(), count + 2)).exits(0).says("out of luck").says("slot lost");
    assert_eq!(ran.says("is loading").stderr.matches("Trying again").count(), count - 1);
    assert!(server.requests()[..2 * count].chunks(2).all(|pair| pair[0] == pair[1]), "a retry is the same request");
    assert!(!project.root().join("os/half.c").exists());
    assert_eq!(server.malformed(), [""; 0]);
}

#[test]
fn a_loading_server_is_waited_for_and_then_asked_what_it_is() {
    let mut loading = [Answer::loading(), Answer::loading()].into_iter();
    let server = ModelServer::scripted([sum(1)]).intercept(move |_| loading.next());
    let project = Project::new();
    project.user_config("retry_seconds = 0");
    ran(&mut goal(&project, &server.address().replace("127.0.0.1", "localhost"), 1)).exits(1).says("is loading");
    let request = &server.requests()[0];
    assert_eq!((&request["model"], &request["return_progress"]), (&MODEL.into(), &true.into()));
}

#[test]
fn waits_double_and_retry_after_is_obeyed() {
    let busy = || Answer::error(429, "rate_limit", "slow down");
    let (arrival, arrivals) = std::sync::mpsc::channel();
    let mut script = [busy(), busy(), busy().header("Retry-After", "2"), sum(1)].into_iter();
    let server = ModelServer::start(Props::default(), move |_| {
        arrival.send(Instant::now()).unwrap();
        script.next().unwrap()
    });
    run_against(&server, 1).exits(1).says("HTTP 429, slow down");
    let times: Vec<Instant> = arrivals.try_iter().collect();
    for (retry, least_ms) in [250, 500, 2000].into_iter().enumerate() {
        assert!(times[retry + 1] - times[retry] >= Duration::from_millis(least_ms), "retry {retry}");
    }

    let server = ModelServer::scripted([busy().header("Retry-After", "86400")]);
    run_against(&server, 1).exits(3).says("a wait of 86400 s").says("slow down");
}

#[test]
fn a_lasting_fault_ends_the_run_with_the_servers_words_and_the_run_can_be_resumed() {
    let project = Project::new();
    project.user_config("retry_seconds = 1");
    let mut first = Some(write_hello());
    let server = ModelServer::start(Props::default(), move |_| {
        first.take().unwrap_or_else(|| Answer::error(500, "server_error", "CUDA is out of memory"))
    });
    ran(&mut goal(&project, &server.url(), 9)).exits(3).says("CUDA is out of memory").says("resume");
    let mended = ModelServer::scripted([finish()]);
    project.run(&["resume", "--api-url", &mended.url()]).exits(0);
}

#[test]
fn a_server_that_fails_on_one_request_again_and_again_is_not_asked_all_night() {
    let server = ModelServer::start(Props::default(), |_| Answer::json(&json!({"choices": []})));
    run_against(&server, 1).exits(3).says("keeps failing").says("a reply without choices");
    let requests = server.requests();
    assert_eq!(requests.len(), 7);
    assert!(requests[1..].windows(2).all(|pair| pair[0] != pair[1]), "only the first is sent twice");
}

#[test]
fn a_run_survives_a_restart_of_the_server() {
    let (release, released) = std::sync::mpsc::channel::<()>();
    let mut script = [write_hello(), finish()].into_iter();
    let server = ModelServer::start(Props::default(), move |_| {
        let _ = released.recv();
        script.next().unwrap()
    });
    let project = Project::new();
    let mut run = goal(&project, &server.url(), 2).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    server.wait_for_requests(1);
    server.stop();
    drop(release);
    let mut log = BufReader::new(run.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert!(log.any(|line| line.contains("Connection refused")));
    server.listen();
    assert_eq!(run.wait().unwrap().code(), Some(0), "{}", log.collect::<String>());
}

#[test]
fn silence_times_out_and_a_slow_stream_does_not() {
    let project = Project::new();
    project.user_config("silence_seconds = 2");
    // Eight events, so the reply takes longer than a silence may.
    let slow = sum(2).slow(Duration::from_millis(300));
    let server = ModelServer::scripted([Answer::silence(), sum(1).stalled(), slow, sum(3)]);
    ran(&mut goal(&project, &server.url(), 2)).exits(1).says("no answer for 2 s");
    assert!(last_message(&server.requests()[3]).contains("1002"));
}

#[test]
fn ctrl_c_ends_a_wait_between_retries() {
    let server = ModelServer::scripted([Answer::status(503, "").header("Retry-After", "1000")]);
    let project = Project::new();
    let mut run = goal(&project, &server.url(), 1).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let mut log = BufReader::new(run.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert!(log.any(|line| line.contains("Trying again")));
    rustix::process::kill_process(rustix::process::Pid::from_child(&run), rustix::process::Signal::INT).unwrap();
    assert_eq!(run.wait().unwrap().code(), Some(130));
}

#[test]
fn a_fault_that_waiting_cannot_mend_is_named_and_not_repeated() {
    let cases = [
        (Answer::error(401, "authentication_error", "Invalid API Key"), "Set MARAGING_API_KEY".into()),
        (Answer::error(404, "api_error", "model 'qwn' not found"), format!("Pass --model with one of: {MODEL}")),
        (Answer::error(429, "insufficient_quota", "Check your billing"), "Check your billing".into()),
        (Answer::error(400, "invalid_request_error", "bad \x1b[2J seed"), "refuses the request".into()),
    ];
    for (fault, cause) in cases {
        let server = ModelServer::scripted([fault]);
        assert!(!run_against(&server, 1).exits(3).says(&cause).stderr.contains('\x1b'));
        assert_eq!(server.request_count(), 1, "{cause}");
    }
    // A proxy may put its page in the way once.
    for (fault, cause) in [
        (Answer::status(200, PAGE), "an HTML page titled \"Router login\""),
        (Answer::not_found(), "Check the port and the path"),
    ] {
        run_against(&ModelServer::scripted(std::iter::repeat_n(fault, 9)), 1).exits(3).says(cause);
    }
}

#[test]
fn a_strict_server_without_discovery_gets_only_the_fields_that_it_takes() {
    let mut number = 0;
    let server = ModelServer::start(Props::default(), move |request| {
        let known = ["model", "messages", "tools", "temperature", "max_completion_tokens", "stream"];
        let in_messages = request["messages"].to_string().contains("reasoning_content").then_some("reasoning_content");
        let mut fields = request.as_object().unwrap().keys().map(String::as_str);
        match fields.find(|field| !known.contains(field)).or(in_messages) {
            Some(field) => Answer::error(400, "invalid_request_error", &format!("Unknown parameter: '{field}'.")),
            None => {
                number += 1;
                sum(number).reasoning("adding").plain()
            }
        }
    })
    .without_discovery();
    run_against(&server, 3).exits(1);
    let requests = server.requests();
    assert_eq!(requests.len(), 3 + 3, "max_tokens, stream_options and reasoning_content are each refused once");
    assert!(requests[5]["max_completion_tokens"].is_u64() && last_message(&requests[5]).contains("1002"));
}

#[test]
fn an_overflow_that_only_the_reply_limit_causes_costs_no_history() {
    let complaint = "'max_tokens' is too large: 8192. This model's maximum context length is 8192 tokens";
    let server = ModelServer::scripted([sum(1), Answer::error(400, "BadRequestError", complaint), sum(2)]);
    run_against(&server, 2).exits(1);
    let requests = server.requests();
    assert!(requests[2]["max_tokens"].is_null() && requests[2]["messages"] == requests[1]["messages"]);
}

#[test]
fn a_server_that_drops_the_users_turn_gets_its_context_setting_explained() {
    let server = ModelServer::start(Props::default(), |_| {
        Answer::status(500, "{\"error\":\"no user query found in messages\"}")
    });
    run_against(&server.without_discovery(), 1).exits(3).says("OLLAMA_CONTEXT_LENGTH");
}

#[test]
fn whatever_the_model_sends_the_next_request_is_well_formed_and_extends_the_last() {
    let written = "<tool_call>{\"name\": \"calculator\", \"arguments\": {\"expression\": \"1 + 1000\"}}</tool_call>";
    let function = json!({"name": "calculator", "arguments": {"expression": "2 + 1000"}});
    let without_id = json!({"choices": [{"message": {"content": null, "tool_calls": [{"function": function}]}}]});
    let unparsed = format!("Failed to parse input at pos 0: {}", written.replace("1 +", "4 +"));
    let half = "{\"filename\": \"kernel.c\", \"text\": \"void kern";
    let replies = [
        (Answer::text(written).reasoning("I will add."), "1001"),
        (Answer::json(&without_id), "1002"),
        (Answer::text("").reasoning(&written.replace("1 +", "3 +")), "1003"),
        (Answer::error(500, "server_error", &unparsed), "1004"),
        (Answer::raw_call("write_file", half), "not valid JSON"),
        (Answer::raw_call("write_file", half).cut_off(), "cut off"),
        (Answer::text(&"again ".repeat(20_000)).without_usage().endless(), ""),
    ];
    let server = ModelServer::scripted(replies.iter().map(|(answer, _)| answer.clone()).chain([sum(9)]));
    let project = Project::new();
    ran(&mut goal(&project, &server.url(), replies.len() + 1)).exits(1);
    let requests = server.requests();
    assert_eq!(requests.len(), replies.len() + 1);
    for (pair, (_, result)) in requests.windows(2).zip(replies) {
        assert!(last_message(&pair[1]).contains(result), "{}", last_message(&pair[1]));
        assert!(pair[1]["messages"].as_array().unwrap().starts_with(pair[0]["messages"].as_array().unwrap()));
    }
    assert!(requests[1].to_string().contains("\"reasoning_content\":\"I will add.\""));
    assert!(!project.root().join("os/kernel.c").exists());
    assert_eq!(server.malformed(), [""; 0]);
}
