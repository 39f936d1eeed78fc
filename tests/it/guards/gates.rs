//! Approval gates, answered on a real pseudo-terminal.

use std::io::{Read, Write};
use std::process::{Child, Command, Stdio};

use super::audit::held_project;
use super::{finish, hello_run, model_that_tries, result_of, write_kernel};
use crate::model_server::ModelServer;
use crate::support::{HELLO, Project, Ran};

const PROMPT: &str = "Allow it? [yes/no] ";

/// `command`, started by `launcher` in the same environment and folder.
fn launched_by(launcher: &str, command: &Command) -> Command {
    let mut launched = Command::new(launcher);
    launched.env_clear().envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    launched.current_dir(command.get_current_dir().unwrap());
    launched
}

/// A program whose controlling terminal is ours to type on, while its stdin is not.
struct Session {
    script: Child,
    screen: String,
}

impl Session {
    fn start(command: &Command) -> Self {
        let words: Vec<_> = [command.get_program()].into_iter().chain(command.get_args()).collect();
        let quoted: Vec<_> = words.iter().map(|word| format!("'{}'", word.display())).collect();
        let mut script = launched_by("script", command);
        script.args([
            "--quiet",
            "--return",
            "--command",
            &format!("exec {} </dev/null", quoted.join(" ")),
            "/dev/null",
        ]);
        Self { script: script.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap(), screen: String::new() }
    }

    fn press(&mut self, keys: &str) {
        self.script.stdin.as_mut().unwrap().write_all(keys.as_bytes()).unwrap();
    }

    /// Waits for `text`, and returns what was shown since the last wait.
    fn wait_for(&mut self, text: &str) -> String {
        let mut shown = Vec::new();
        while !shown.ends_with(text.as_bytes()) {
            let mut byte = [0];
            let read = self.script.stdout.as_mut().unwrap().read_exact(&mut byte);
            assert!(read.is_ok(), "no {text:?} in\n{}{}", self.screen, String::from_utf8_lossy(&shown));
            shown.extend(byte);
        }
        let shown = String::from_utf8_lossy(&shown).into_owned();
        self.screen.push_str(&shown);
        shown
    }

    /// Types `keys` at the next question, which it returns.
    fn answer(&mut self, keys: &str) -> String {
        let question = self.wait_for(PROMPT);
        self.press(keys);
        question
    }

    fn end(mut self) -> Ran {
        // `script` would pass the end of its input on.
        let _keyboard = self.script.stdin.take();
        self.script.wait_with_output().unwrap().into()
    }
}

#[test]
fn each_gate_shows_its_action_and_waits_for_a_yes() {
    let project = Project::with_kernel("// mine\n");
    let model = ModelServer::scripted([write_kernel("// first\x1b[2J\n"), write_kernel(HELLO), finish()]);
    let mut session = Session::start(&hello_run(&project, &model, &["--approve", "overwrite,boot,finish"]));
    let question = session.answer("maybe\n");
    for part in ["overwrite (sandbox: seccomp)", "kernel.c", "| -// mine", "| +// first\u{FFFD}[2J"] {
        assert!(question.contains(part), "{part} in {question}");
    }
    session.answer("no\n");
    session.wait_for(PROMPT);
    assert_eq!(project.read("os/kernel.c"), "// mine\n");
    assert!(result_of(&model, 0).contains("said no"));
    session.press("yes\n");
    assert!(session.answer("y\n").contains("Approval needed: boot"));
    while !session.answer("yes\n").contains("Approval needed: finish") {}
    session.end().exits(0);
}

#[test]
fn silence_is_no_yes_and_the_run_can_be_resumed() {
    let (project, model) = (Project::with_kernel("// mine\n"), model_that_tries(&[]));
    project.user_config("approve = ['overwrite']\napproval_minutes = 0.01");
    let mut session = Session::start(&hello_run(&project, &model, &[]));
    session.wait_for(PROMPT);
    session.end().exits(3).says("nobody answered");
    assert_eq!(project.read("os/kernel.c"), "// mine\n");

    project.user_config("approve = ['overwrite']");
    let mut session = Session::start(&project.command(&["resume", "--api-url", &model.url()]));
    session.answer("yes\n");
    session.end().exits(0);
}

#[test]
fn a_yes_typed_ahead_does_not_count_and_ctrl_c_ends_the_wait() {
    let (project, model) = (Project::with_kernel("// mine\n"), model_that_tries(&[]));
    let mut session = Session::start(&hello_run(&project, &model, &["--approve", "overwrite,boot"]));
    session.answer("yes\nyes\n");
    assert!(session.answer("maybe\n").contains("Approval needed: boot"));
    assert!(!session.answer("\x03").contains("hello"));
    session.end().exits(130);
    assert_eq!(model.request_count(), 1);
}

#[test]
fn without_a_terminal_a_gate_stops_the_run() {
    let (project, model) = (Project::with_kernel("// mine\n"), model_that_tries(&[]));
    let run = hello_run(&project, &model, &["--approve", "overwrite"]);
    let yes = std::fs::File::open(project.write("answers", "yes\n")).unwrap();
    let mut detached = launched_by("setsid", &run);
    detached.arg("--wait").arg(run.get_program()).args(run.get_args()).stdin(yes);
    Ran::from(detached.output().unwrap()).exits(3).says("no terminal");
    assert_eq!(project.read("os/kernel.c"), "// mine\n");
}

#[test]
fn a_person_can_lift_a_hold_or_keep_it() {
    let (project, model) = (held_project(), model_that_tries(&[]));
    for (answer, code) in [("no\n", 3), ("yes\n", 0)] {
        let mut session = Session::start(&hello_run(&project, &model, &["--approve", "hold"]));
        assert!(session.answer(answer).contains("GRAVE-1"));
        session.end().exits(code);
    }
}
