//! The loop with tool calls.

use super::*;
use crate::model_server::{Port, Props};
use crate::support::{CRASHING, HELLO};

#[test]
fn a_goal_is_proved_in_two_round_trips() {
    let (project, server) = (Project::new(), ModelServer::scripted([write(HELLO), finish()]));
    let ran = run(&project, &server, &["--goal", GOAL]).exits(0).says("Proved");
    let summary = summary(&ran);
    assert_eq!(json!([summary["met"], summary["proof"], summary["iterations"]]), json!([true, "claims", 2]));
    for file in ["iso", "screenshot", "report"] {
        assert!(project.root().join(summary[file].as_str().unwrap()).is_file(), "{file}");
    }
    assert_holds(last_message(&server.requests()[1]), "hello");
    assert_eq!(project.observe(&["--iso", "os/os.iso"])["screen"]["text"], "hello");
}

#[test]
fn a_compile_error_reaches_the_model_and_is_fixed() {
    let fix = Answer::call("edit_file", json!({"filename": "kernel.c", "old": "greeting", "new": "\"hello\""}));
    let server = ModelServer::scripted([write(&HELLO.replace("\"hello\"", "greeting")), fix, finish()]);
    let ran = run(&Project::new(), &server, &[GOAL, "--expect", "hello"]).exits(0);
    assert_eq!(summary(&ran)["proof"], "checks");
    assert_holds(last_message(&server.requests()[1]), "kernel.c:3");
    assert_holds(last_message(&server.requests()[1]), "undeclared");
}

#[test]
fn the_iteration_limit_ends_a_run_and_resume_goes_on() {
    let project = Project::new();
    let server = ModelServer::scripted([think("one"), think("two"), write_and_finish(HELLO)]);
    let ran = run(&project, &server, &[GOAL, "--max-iterations", "2"]).exits(1).says("--max-iterations 2");
    assert_eq!(json!([summary(&ran)["met"], server.request_count()]), json!([false, 2]));
    assert_eq!(summary(&run(&project, &server, &["resume"]).exits(0))["iterations"], 3);
}

#[test]
fn without_a_server_the_error_names_the_url_and_the_fix() {
    let (project, port) = (Project::new(), Port::closed());
    let ran = project.run(&[GOAL, "--json", "--api-url", &port.address()]);
    assert_eq!(summary(&ran.exits(3).says(&port.address()).says("--api-url"))["met"], false);
    project.run(&["resume", "--api-url", &port.address()]).exits(2).says("there is no run");
}

#[test]
fn the_first_request_is_at_most_2000_tokens_with_every_fact() {
    let server = ModelServer::scripted([think("first")]);
    let project = Project::with_kernel(HELLO);
    let args = [GOAL, "--max-iterations", "1", "--expect", "hello", "--nic", "rtl8139", "--video", "640x480"];
    run(&project, &server, &args).exits(1);
    let request = &server.requests()[0];
    let tokens = tiktoken_rs::cl100k_base_singleton().count_ordinary(&request.to_string());
    eprintln!("the first request has {tokens} tokens");
    assert!(tokens <= 2000, "{tokens}");
    let texts: Vec<_> = messages(request).iter().map(|message| message["content"].as_str().unwrap()).collect();
    insta::assert_snapshot!(texts.join("\n\n"));
}

#[test]
fn each_request_extends_the_last_whatever_the_reply_was() {
    let replies = [
        think("plan").reasoning("a thought"),
        Answer::text("I will write it now."),
        Answer::text("").reasoning("so much to weigh").cut_off(),
        Answer::raw_call("write_file", r#"{"filename": "kernel.c", "text": "void kern"#).cut_off(),
        think("again").without_usage(),
    ];
    let (project, server) = (Project::new(), ModelServer::scripted(replies));
    let ran = run(&project, &server, &[GOAL, "--max-iterations", "5"]).exits(1);
    let requests = server.requests();
    for pair in requests.windows(2) {
        assert!(messages(&pair[1]).starts_with(messages(&pair[0])) && pair[0]["tools"] == pair[1]["tools"]);
    }
    assert_eq!(messages(&requests[1])[2]["reasoning_content"], "a thought");
    assert_eq!(messages(&requests[2])[4]["content"], "I will write it now.");
    assert_holds(last_message(&requests[2]), "Call a tool");
    assert_holds(last_message(&requests[3]), "Think less");
    assert_eq!(requests[3]["reasoning_budget_tokens"], 0);
    assert_holds(last_message(&requests[4]), "smaller steps");
    assert!(!project.root().join("os/kernel.c").exists());
    let estimated = &ran.events().into_iter().rfind(|event| event["event"] == "replied").unwrap()["usage"];
    assert!(estimated["prompt_tokens"].as_u64().unwrap().abs_diff(server.prompt_tokens()[4] as u64) < 300);
}

#[test]
fn a_stalled_model_is_warned_offered_a_checkpoint_and_stopped() {
    let mut replies = [write(HELLO)].into_iter().chain(std::iter::repeat(write("void kernel_main(void) { broken }")));
    let server = ModelServer::start(Props::default(), move |_| replies.next().unwrap());
    let ran = run(&Project::new(), &server, &[GOAL]).exits(1);
    assert_holds(summary(&ran)["reason"].as_str().unwrap(), "stalled: the same calls");
    assert_holds(last_message(&server.requests()[4]), "Checkpoint 1 ran");
    assert_eq!(server.request_count(), 9);
}

#[test]
fn the_same_crash_after_each_new_version_is_a_stall() {
    let server = ModelServer::scripted((0..6).map(|lines| write(&("\n".repeat(lines) + CRASHING))));
    run(&Project::new(), &server, &[GOAL, "--max-iterations", "6"]).exits(1);
    assert_holds(last_message(&server.requests()[5]), "the same error keeps coming back");
}

#[test]
fn a_model_that_only_talks_is_stopped() {
    let server = ModelServer::start(Props::default(), |_| Answer::text("Certainly."));
    let ran = run(&Project::new(), &server, &[GOAL, "--tools", "lean"]).exits(1).says("does nothing");
    assert_eq!(summary(&ran)["iterations"], 8);
}

#[test]
fn a_key_that_the_model_repeats_is_in_no_output() {
    let key = "k3y-0f-th3-s3rv3r";
    let (project, server) = (Project::new(), ModelServer::scripted([think(key).reasoning(key)]));
    let mut command = project.command(&[GOAL, "--json", "--max-iterations", "1", "--api-url", &server.url()]);
    let ran = Ran::from(command.env("MARAGING_API_KEY", key).output().unwrap()).exits(1);
    for output in [ran.stdout, ran.stderr, project.read(journal_path(&project))] {
        assert!(output.contains("[redacted]") && !output.contains(key), "{output}");
    }
}

#[test]
fn a_model_that_must_call_tools_and_only_talks_is_held_to_calls_for_three_replies() {
    let led = |text: &str| {
        let write =
            json!({"name": "write_file", "arguments": {"why": "", "filename": "kernel.c", "text": printing(text)}});
        Answer::text(&json!([write, {"name": "finish", "arguments": {"answer": ""}}]).to_string())
    };
    let talk = || Answer::text("I would write a keyboard driver.");
    let server = ModelServer::scripted([talk(), led("one"), led("two"), led("three"), talk(), write_and_finish(HELLO)]);
    run(&Project::new(), &server, &[GOAL, "--tools", "lean", "--expect", "hello"]).exits(0);
    let requests = server.requests();
    let forms: Vec<_> = requests.iter().map(|request| request["response_format"].to_string()).collect();
    assert_eq!(forms.iter().map(|form| form != "null").collect::<Vec<_>>(), [false, true, true, true, false, true]);
    assert!(forms[1].contains("kernel.c") && !forms[1].contains("edit_file") && forms[2].contains("edit_file"));
    assert!(requests[1]["temperature"] == 0.0 && requests[2]["temperature"].is_null());
    assert_holds(last_message(&requests[1]), "int main(void)");
    assert_holds(last_message(&requests[1]), "It must show \"hello\".");
    assert!(!requests[1].to_string().contains("keyboard driver") && !last_message(&requests[5]).contains("int main"));
}

#[test]
fn a_model_that_finishes_without_a_kernel_is_led_to_write_one() {
    let server = ModelServer::scripted([Answer::call("finish", json!({"answer": ""})), write_and_finish(HELLO)]);
    run(&Project::new(), &server, &[GOAL, "--tools", "lean", "--expect", "hello"]).exits(0);
    let request = &server.requests()[1];
    assert_holds(&request["response_format"].to_string(), "kernel.c");
    assert_holds(last_message(request), "int main(void)");
}

#[test]
fn a_model_that_can_turn_to_guided_mode_is_not_held_to_calls() {
    let server = ModelServer::scripted([Answer::text("Let me think."), write_and_finish(HELLO)]);
    run(&Project::new(), &server, &[GOAL]).exits(0);
    assert!(server.requests()[1]["response_format"].is_null());
}

#[test]
fn a_missing_last_brace_is_added_only_where_the_indentation_shows_its_place() {
    let looping = "int main(void) {\n    for (int i = 0; i < 1; i++) {\n        puts(\"hello\");\n";
    for (ending, is_mended) in [("    }\n", true), ("}\n", false), ("", false)] {
        let (project, kernel) = (Project::new(), format!("{looping}{ending}"));
        let server = ModelServer::scripted([write_and_finish(&kernel)]);
        let ran = run(&project, &server, &[GOAL, "--max-iterations", "1"]).exits(i32::from(!is_mended));
        assert_eq!(project.read("os/kernel.c"), kernel + if is_mended { "}\n" } else { "" });
        assert_eq!(ran.events().iter().any(|event| event.to_string().contains("last brace")), is_mended);
    }
}
