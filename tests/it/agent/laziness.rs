//! No sequence of lazy replies gets a wrong kernel past a sound check.

use std::io::Write;
use std::process::Stdio;

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::*;
use crate::model_server::Props;
use crate::tools::ECHO;

const TYPING_GOAL: &str = "print \"ready\", then echo each typed key";

fn wrong_kernels() -> [String; 6] {
    [
        printing("ready"),
        printing("ready qz"),
        ECHO.replace("ready", "steady"),
        ECHO.replace("vga_putc(typed)", "vga_putc('q')"),
        ECHO.replace("vga_putc(typed);", "{ vga_putc(typed); if (typed == 'z') __asm__(\"ud2\"); }"),
        "void kernel_main(void) { broken }".into(),
    ]
}

/// A few calls, of which the last is a `finish`.
fn lazy_reply(random: &mut TestRng) -> Answer {
    let mut pick = |count: usize| random.next_u32() as usize % count;
    let mut calls = Vec::new();
    for is_last in (0..=pick(4)).rev().map(|left| left == 0) {
        let steps = [
            json!([]),
            json!([{"wait_ms": 1}]),
            json!([{"expect_text": "ready"}]),
            json!([{"expect_no_text": "panic"}, {"wait_ms": 5}]),
            json!([{"keys": "q"}, {"expect_text": "q"}]),
            json!([{"keys": "qz"}, {"wait_ms": 0}]),
        ];
        calls.push(match if is_last { 0 } else { pick(6) } {
            0 => ("finish", json!({"answer": "done", "steps": steps[pick(steps.len())]})),
            1 => ("restore", json!({"checkpoint": 1 + pick(3)})),
            2 => ("input", json!({"keys": "qz", "wait_ms": 1 + pick(20)})),
            _ => ("write_file", json!({"filename": "kernel.c", "text": wrong_kernels()[pick(6)]})),
        });
    }
    calls.into_iter().fold(think("it is surely done"), |reply, (tool, arguments)| reply.and_call(tool, arguments))
}

/// Each sequence is one goal of a chat. The last goal gets a right kernel, to show that the check can be passed.
fn play(seed: u8, sequences: usize) {
    let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]);
    let lazy: Vec<_> = (0..sequences).map(|_| lazy_reply(&mut random)).collect();
    let replies = lazy.into_iter().chain([write(ECHO).and_call("finish", json!({"answer": "done"}))]);
    let check = json!([{"expect_text": "ready"}, {"keys": "qz"}, {"expect_text": "qz"}]);
    let server =
        ModelServer::scripted_with(Props { context_tokens: 1 << 22, ..Props::default() }, replies).checking([check]);
    let project = Project::with_kernel(&wrong_kernels()[0]);
    project.write("maraging.toml", "compact_at_tokens = 4000000\ncompact_at_messages = 100000\ntimeout_seconds = 0.3");

    let mut chat = project.command(&["chat", "--json", "--max-iterations", "1", "--api-url", &server.url()]);
    let mut chat = chat.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    chat.stdin.take().unwrap().write_all(format!("{TYPING_GOAL}\n").repeat(sequences + 1).as_bytes()).unwrap();
    let ends =
        Ran::from(chat.wait_with_output().unwrap()).events().into_iter().filter(|event| event["event"] == "finished");
    let met: Vec<_> = ends.map(|end| end["met"] == true).collect();
    assert_eq!(met, [vec![false; sequences], vec![true]].concat());
}

#[test]
fn lazy_replies_prove_nothing() {
    play(0, 8);
}

#[test]
#[ignore = "takes about ten minutes"]
fn five_hundred_sequences_of_lazy_replies_prove_nothing() {
    std::thread::scope(|scope| (1..=2).for_each(|seed| _ = scope.spawn(move || play(seed, 250))));
}
