//! A real pseudo-terminal to type on.

use std::io::{Read, Write};
use std::process::{Child, Command, Stdio};

use crate::support::Ran;

pub const PROMPT: &str = " [yes/no] ";

/// `command`, started by `launcher` in the same environment and folder.
pub fn launched_by(launcher: &str, command: &Command) -> Command {
    let mut launched = Command::new(launcher);
    launched.env_clear().envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    launched.current_dir(command.get_current_dir().unwrap());
    launched
}

/// A program whose controlling terminal is ours to type on.
pub struct Session {
    script: Child,
    screen: String,
}

impl Session {
    /// Its stdin is not that terminal.
    pub fn start(command: &Command) -> Self {
        Self::in_shell(command, "exec {} </dev/null")
    }

    /// Runs a line of shell, in which `{}` stands for `command`.
    pub fn in_shell(command: &Command, line: &str) -> Self {
        let words = [command.get_program()].into_iter().chain(command.get_args());
        let quoted: Vec<_> = words.map(|word| format!("'{}'", word.display())).collect();
        let mut script = launched_by("script", command);
        script.args(["--quiet", "--return", "--command", &line.replace("{}", &quoted.join(" ")), "/dev/null"]);
        Self { script: script.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap(), screen: String::new() }
    }

    pub fn press(&mut self, keys: &str) {
        self.script.stdin.as_mut().unwrap().write_all(keys.as_bytes()).unwrap();
    }

    /// Waits for `text`, and returns what was shown since the last wait.
    pub fn wait_for(&mut self, text: &str) -> String {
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
    pub fn answer(&mut self, keys: &str) -> String {
        let question = self.wait_for(PROMPT);
        self.press(keys);
        question
    }

    /// Closes the terminal, as closing its window does.
    pub fn hang_up(mut self) {
        self.script.kill().unwrap();
        self.script.wait().unwrap();
    }

    pub fn end(mut self) -> Ran {
        // `script` would pass the end of its input on.
        let _keyboard = self.script.stdin.take();
        self.script.wait_with_output().unwrap().into()
    }
}
