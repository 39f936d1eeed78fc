//! A night's run in a small context, with a fault in one reply in ten.

use std::time::{Duration, Instant};

use super::running::Running;
use super::*;
use crate::model_server::Props;
use crate::support::HELLO;

/// The steps that one measurement is taken over.
const WINDOW: usize = 100;

/// Those of the server are retried, and so are no reply.
fn fault(number: usize) -> Answer {
    match number % 10 {
        0 => Answer::raw_call("write_file", "{\"filename\": \"kernel.c\", \"text\": \"void"),
        1 => Answer::error(503, "unavailable_error", "busy").header("Retry-After", "0"),
        2 => Answer::call("compile_everything", json!({ "number": number })),
        3 => Answer::text("").reasoning(&"Let me think again. ".repeat(300)).cut_off(),
        4 => write(&format!("void kernel_main(void) {{ missing_{number} }}")),
        5 => think("lost on the way").dropped(),
        6 => Answer::call("edit_file", json!({"filename": "kernel.c", "old": "not there", "new": ""})),
        7 => {
            Answer::text("<tool_call>{\"name\": \"calculator\", \"arguments\": {\"expression\": \"6*7\"}}</tool_call>")
        }
        8 => Answer::text("I believe that it works."),
        _ => Answer::raw_call("write_file", "{\"filename\": \"kernel.c\", \"text\": \"#incl").cut_off(),
    }
}

fn reply(step: usize) -> Answer {
    match step % 10 {
        0 => fault(step / 10),
        1 => write(&printing(&format!("step {step}"))),
        2 | 6 => Answer::call("read_file", json!({"filename": "kernel.c"})),
        3 | 7 => Answer::call("calculator", json!({"expression": format!("{step} * 80")})),
        4 => Answer::call("run_kernel", json!({})),
        _ => think(&format!("thought {step}")).reasoning(&"The screen is at 0xB8000. ".repeat(20)),
    }
}

/// The time and the resident kilobytes at each reply.
fn endure(replies: usize) -> Vec<(Instant, f64)> {
    let (mut asked, mut answered) = (0, 0);
    let server = ModelServer::start(Props { context_tokens: 8192, ..Props::default() }, move |request| {
        if asks_for_summary(request) {
            return Answer::text("The kernel prints the step.");
        }
        asked += 1;
        answered += usize::from(![10, 50].contains(&(asked % 100)));
        if answered >= replies { write_and_finish(HELLO) } else { reply(asked) }
    });
    let project = Project::new();
    let mut running = Running::start(&project, &server.url(), &[GOAL, "--expect", "hello"]);
    let mut samples = Vec::new();
    while samples.len() < replies {
        running.wait_for("replied");
        samples.push((Instant::now(), running.status("VmRSS").trim_end_matches(" kB").parse().unwrap()));
    }
    let peak = running.status("VmHWM");
    let (code, last) = running.end();
    assert_eq!(json!([code, last["proof"], last["iterations"]]), json!([0, "checks", replies]), "{last}");
    assert_eq!(server.malformed(), [""; 0]);
    let largest = server.prompt_tokens().into_iter().max().unwrap();
    assert!(largest < 8192);
    eprintln!("{} requests, the largest of {largest} tokens; peak memory {peak}", server.request_count());
    samples
}

#[test]
fn a_hundred_replies_with_every_kind_of_fault_end_proved() {
    endure(100);
}

#[test]
#[ignore = "a benchmark of some minutes"]
fn step_3000_costs_no_more_than_step_300() {
    let samples = endure(3000);
    let cost = |step: usize| -> (Duration, f64) {
        let ((start, _), (end, memory)) = (samples[step - 1 - WINDOW], samples[step - 1]);
        ((end - start) / WINDOW as u32, memory)
    };
    let ((early_time, early_memory), (late_time, late_memory)) = (cost(300), cost(3000));
    eprintln!("step 300: {early_time:?}, {early_memory} kB; step 3000: {late_time:?}, {late_memory} kB");
    assert!(late_time <= early_time.mul_f64(1.5) && late_memory <= early_memory * 1.5);
}
