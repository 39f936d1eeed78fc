//! Ctrl-C, `kill -9` and a second run.

use std::io::BufRead;

use rustix::process::Signal;

use super::running::{Running, wait_until};
use super::*;
use crate::support::HELLO;

/// Ten thousand branches keep the compiler busy for seconds.
fn slow_to_build() -> String {
    let macros = "#define A(x) x x x x x x x x x x\nvolatile int n;\n";
    format!("{macros}void kernel_main(void) {{ A(A(A(A(if (n & 1) n = n * 3 + n / 7; else n -= n % 5;)))) }}\n")
}

#[track_caller]
fn interrupt(mut running: Running) {
    running.signal(Signal::INT);
    let (code, last) = running.end();
    assert_eq!(json!([code, last["event"], last["met"]]), json!([130, "finished", false]));
}

#[test]
fn ctrl_c_drops_the_wait_for_the_model() {
    let (project, server) = (Project::new(), ModelServer::scripted([Answer::silence(), write_and_finish(HELLO)]));
    let running = Running::start(&project, &server.url(), &[GOAL]);
    server.wait_for_requests(1);
    interrupt(running);
    run(&project, &server, &["resume"]).exits(0);
    assert_eq!(server.requests()[0], server.requests()[1]);
}

#[test]
fn ctrl_c_during_the_build_leaves_nothing_running() {
    let (project, server) = (Project::new(), ModelServer::scripted([write(&slow_to_build())]));
    let mut running = Running::start(&project, &server.url(), &[GOAL]);
    running.wait_for_process("cc1");
    interrupt(running);
    assert_eq!(server.request_count(), 1);
}

#[test]
fn ctrl_c_during_the_boot_leaves_nothing_running() {
    let never_prints = "volatile int n;\nvoid kernel_main(void) { for (;;) n++; }\n";
    let (project, server) = (Project::new(), ModelServer::scripted([write_and_finish(never_prints)]));
    let mut running = Running::start(&project, &server.url(), &[GOAL, "--timeout", "3600"]);
    wait_until("the ISO is built", || {
        project.root().join(".maraging/build/isos").read_dir().is_ok_and(|mut isos| isos.next().is_some())
    });
    running.wait_for_process("qemu");
    interrupt(running);
    assert_eq!(server.request_count(), 1);
}

#[test]
fn a_second_ctrl_c_ends_a_program_that_is_stuck() {
    // This event is larger than the pipe, which nobody empties.
    let (project, server) = (Project::new(), ModelServer::scripted([Answer::text(&filler(60_000))]));
    let mut running = Running::start(&project, &server.url(), &[GOAL]);
    while !running.stdout.fill_buf().unwrap().starts_with(b"{\"event\":\"replied\"") {
        running.next_event().unwrap();
    }
    running.signal(Signal::INT);
    wait_until("the first has arrived", || running.status("ShdPnd").trim_matches('0').is_empty());
    running.signal(Signal::INT);
    assert_eq!(running.exit_code(), Some(130));
}

#[test]
fn kill_9_during_a_build_leaves_no_process() {
    let (project, server) = (Project::new(), ModelServer::scripted([write(&slow_to_build())]));
    let mut running = Running::start(&project, &server.url(), &[GOAL]);
    running.wait_for_process("cc1");
    running.signal(Signal::KILL);
    assert_eq!(running.exit_code(), None);
}

#[test]
fn a_second_run_is_refused_and_told_of_the_first() {
    let (project, server) = (Project::new(), ModelServer::scripted([Answer::silence()]));
    let mut first = Running::start(&project, &server.url(), &[GOAL]);
    let holder = format!("run {} (process ", first.wait_for("started")["run"].as_str().unwrap());
    for command in [GOAL, "resume", "chat"] {
        run(&project, &server, &[command]).exits(3).says(&holder);
    }
}
