//! A hang-up under `nohup`, and signals at the prompt of `chat`.

use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};

use super::{hello_run, model_that_tries};
use crate::model_server::{Answer, ModelServer, Props};
use crate::support::{Project, Ran};
use crate::terminal::{Session, launched_by};

#[test]
fn a_hang_up_stops_a_run_unless_it_is_under_nohup() {
    for (launcher, code) in [("nohup", 1), ("env", 130)] {
        let (project, (sender, started)) = (Project::new(), std::sync::mpsc::channel());
        let model = ModelServer::start(Props::default(), move |_| {
            let _ = started.recv().map(|run| kill_process(run, Signal::HUP));
            Answer::text("Let me think.")
        });
        let run = hello_run(&project, &model, &["--max-iterations", "2"]);
        let mut launched = launched_by(launcher, &run);
        launched
            .args((launcher == "env").then_some("--default-signal=HUP"))
            .arg(run.get_program())
            .args(run.get_args());
        let child = launched.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        sender.send(Pid::from_child(&child)).unwrap();
        drop(sender);
        Ran::from(child.wait_with_output().unwrap()).exits(code);
    }
}

#[test]
fn chat_leaves_the_terminal_as_it_found_it_on_any_signal() {
    let (project, model) = (Project::new(), model_that_tries(&[]));
    let mut chat = project.command(&["chat", "--api-url", &model.url()]);
    chat.env("TERM", "xterm");
    for signal in [Signal::TERM, Signal::USR1] {
        let line = "stty -g >before; sh -c 'echo $$ >id; exec \"$@\"' - {}; stty -g >after";
        let mut session = Session::in_shell(&chat, line);
        session.wait_for("goal> ");
        kill_process(Pid::from_raw(project.read("id").trim().parse().unwrap()).unwrap(), signal).unwrap();
        session.end().exits(0).says("\x1b[?2004l");
        assert_eq!(project.read("after"), project.read("before"));
    }
}
