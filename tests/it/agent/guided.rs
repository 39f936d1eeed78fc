//! Guided mode, and `auto`'s switch to it.

use super::*;
use crate::model_server::Props;
use crate::support::HELLO;

fn claim(texts: &[&str]) -> Answer {
    Answer::text(&json!({ "expect": texts }).to_string())
}

fn code(kernel: &str) -> Answer {
    Answer::text(&format!("```c\n{kernel}```"))
}

// The examples that the model is shown, so the tests also prove those right.
fn typing_example() -> Answer {
    Answer::text(include_str!("../../../prompts/guided-keys-example.md"))
}

fn drawing_example() -> Answer {
    Answer::text(include_str!("../../../prompts/guided-graphics-example.md"))
}

fn without_tools(answers: impl IntoIterator<Item = Answer>) -> ModelServer {
    ModelServer::scripted_with(Props { supports_tools: false, ..Props::default() }, answers)
}

#[test]
fn a_claim_takes_the_goals_spelling_and_a_refusal_leads_to_a_warmer_repair() {
    let server = without_tools([claim(&["Hello"]), code(&printing("Hello")), code(HELLO)]);
    let ran = run(&Project::new(), &server, &[GOAL]).exits(0);
    assert_eq!(summary(&ran)["proof"], "claims");
    let requests = server.requests();
    assert!(requests[0]["response_format"].is_object() && requests[0]["tools"].is_null());
    assert!(requests.windows(2).all(|pair| messages(&pair[1]).starts_with(messages(&pair[0]))));
    let temperatures: Vec<_> = requests.iter().map(|request| request["temperature"].as_f64().unwrap()).collect();
    assert_eq!(temperatures, [0.0, 0.0, 0.3]);
    assert_holds(last_message(&requests[2]), "expect_text \"hello\"");
    let turns =
        messages(&requests[1]).iter().map(|turn| format!("{}: {}", turn["role"], turn["content"].as_str().unwrap()));
    insta::assert_snapshot!(turns.collect::<Vec<_>>().join("\n"));
}

#[test]
fn a_colour_that_the_goal_names_must_show() {
    let green = HELLO.replace("vga_print", "vga_color(GREEN);\n    vga_print");
    let server = without_tools([claim(&["hello"]), code(HELLO), code(&green)]);
    assert_eq!(summary(&run(&Project::new(), &server, &["print hello in green"]).exits(0))["iterations"], 3);
}

#[test]
fn a_code_block_without_a_call_switches_auto_to_guided() {
    let server = ModelServer::scripted([code(HELLO), claim(&["hello"]), code(HELLO)]);
    run(&Project::new(), &server, &[GOAL]).exits(0).says("guided mode");
    let offers: Vec<_> = server.requests().iter().map(|request| request["tools"].is_array()).collect();
    assert_eq!(offers, [true, false, false]);
}

#[test]
fn a_server_that_refuses_tools_switches_auto_to_guided() {
    let refusal = Answer::error(500, "server_error", "tools param requires --jinja flag");
    let server = ModelServer::scripted([refusal, claim(&["hello"]), code(HELLO)]);
    run(&Project::new(), &server, &[GOAL]).exits(0).says("guided mode");
}

#[test]
fn a_model_that_has_called_a_tool_keeps_its_tools() {
    let server = ModelServer::scripted([think("plan"), code(HELLO), think("oh")]);
    run(&Project::new(), &server, &[GOAL, "--max-iterations", "3"]).exits(1);
    assert!(server.requests()[2]["tools"].is_array());
}

#[test]
fn a_reply_that_is_cut_off_writes_nothing() {
    let project = Project::new();
    let server = without_tools([claim(&["hello"]), Answer::text(&format!("```c\n{HELLO}")).cut_off()]);
    run(&project, &server, &[GOAL, "--max-iterations", "2"]).exits(1).says("was cut off");
    assert!(!project.root().join("os/kernel.c").exists());
}

#[test]
fn a_claim_that_the_model_worked_out_is_asked_for_again_and_cannot_be_dropped() {
    let tries = |first: &str| [first, "42 ", "42  "].map(|text| code(&printing(text)));
    let replies = [&[claim(&["41"])][..], &tries("42"), &[claim(&[])], &tries("42"), &[claim(&["42"])], &tries("42")];
    let server = without_tools(replies.concat());
    let ran = run(&Project::new(), &server, &["print 6 times 7"]).exits(0);
    assert_eq!(json!([summary(&ran)["proof"], summary(&ran)["iterations"]]), json!(["claims", 10]));
    assert_eq!(server.requests()[4]["messages"], server.requests()[0]["messages"]);
}

#[test]
fn a_goal_without_text_gets_all_the_headers_and_the_present_kernel() {
    let server = without_tools([claim(&[]), drawing_example()]);
    let ran = run(&Project::with_kernel(HELLO), &server, &["draw a blue square"]).exits(0);
    assert_eq!(summary(&ran)["proof"], "boots");
    assert_holds(last_message(&server.requests()[1]), "gfx_rect");
    assert_holds(last_message(&server.requests()[1]), HELLO);
}

#[test]
fn a_goal_about_keys_is_claimed_with_keys_which_the_kernel_must_answer() {
    let claim = Answer::text(r#"{"keys": "b", "expect": ["ascii: 98"]}"#);
    let server = without_tools([claim, code(&printing("ascii: 98")), typing_example()]);
    let ran = run(&Project::new(), &server, &["show the code of each typed key as `ascii: N`"]).exits(0);
    assert_eq!(json!([summary(&ran)["proof"], summary(&ran)["iterations"]]), json!(["claims", 3]));
    let requests = server.requests();
    assert_eq!(requests[0]["response_format"]["json_schema"]["schema"]["required"], json!(["keys", "expect"]));
    assert_holds(last_message(&requests[2]), "expect_no_text \"ascii: 98\"");
}

#[test]
fn a_placeholder_is_not_demanded_of_the_kernel() {
    let server = without_tools([claim(&["answer: N"]), code(&printing("answer: 42"))]);
    run(&Project::new(), &server, &["print `answer: N`, where N is 6 times 7"]).exits(0);
}

#[test]
fn no_claim_is_asked_for_if_the_users_checks_give_input() {
    let project = Project::new();
    project.write("check.toml", "[[step]]\nkeys = 'c'\n[[step]]\nexpect_text = 'ascii: 99'");
    let server = without_tools([typing_example()]);
    let ran = run(&project, &server, &["show each key's code", "--check", "check.toml"]).exits(0);
    assert_eq!(json!([summary(&ran)["proof"], summary(&ran)["iterations"]]), json!(["checks", 1]));
}

#[test]
fn no_claim_is_asked_for_if_the_screen_will_hold_no_text() {
    for arguments in [&["a square of 99 pixels"][..], &["a square", "--video", "640x480"]] {
        let ran = run(&Project::new(), &without_tools([drawing_example()]), arguments).exits(0);
        assert_eq!(json!([summary(&ran)["proof"], summary(&ran)["iterations"]]), json!(["boots", 1]));
    }
}
