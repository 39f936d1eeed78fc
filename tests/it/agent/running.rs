//! The program while it runs: its events, signals to it, and the processes that it has started.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::support::Project;

const PATIENCE: Duration = Duration::from_secs(120);

/// `wrapper`, in the folder and the environment that the program would get.
pub fn in_place_of(program: &Command, wrapper: &str) -> Command {
    let mut command = Command::new(wrapper);
    command.env_clear().envs(program.get_envs().filter_map(|(name, value)| Some((name, value?))));
    command.current_dir(program.get_current_dir().unwrap()).stdin(Stdio::null());
    command
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !holds() {
        assert!(Instant::now() < deadline, "waited in vain until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub struct Running {
    child: Child,
    pub stdout: BufReader<ChildStdout>,
    /// Every process that was ever seen to stem from it.
    family: BTreeSet<u32>,
}

impl Running {
    /// With `--json`.
    pub fn start(project: &Project, url: &str, args: &[&str]) -> Self {
        let mut command = project.command(&[args, &["--json", "--api-url", url]].concat());
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        Self { stdout: BufReader::new(child.stdout.take().unwrap()), family: [child.id()].into(), child }
    }

    pub fn next_event(&mut self) -> Option<Value> {
        let mut line = String::new();
        self.stdout.read_line(&mut line).unwrap();
        serde_json::from_str(&line).ok()
    }

    #[track_caller]
    pub fn wait_for(&mut self, kind: &str) -> Value {
        std::iter::from_fn(|| self.next_event()).find(|event| event["event"] == kind).expect(kind)
    }

    /// A line of `/proc/PID/status`.
    pub fn status(&self, field: &str) -> String {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        status.lines().find_map(|line| line.strip_prefix(field)).unwrap()[1..].trim().to_owned()
    }

    /// Stops it meanwhile, so that it starts no process unseen before the signal.
    pub fn signal(&mut self, signal: Signal) {
        let id = Pid::from_child(&self.child);
        kill_process(id, Signal::STOP).unwrap();
        self.living();
        kill_process(id, signal).unwrap();
        kill_process(id, Signal::CONT).unwrap();
    }

    /// The names of the family's live processes. An orphan is still known by the session that its parent began.
    fn living(&mut self) -> Vec<String> {
        let mut names = Vec::new();
        for Process { id, name, parent, session } in processes() {
            if [id, parent, session].iter().any(|id| self.family.contains(id)) {
                self.family.insert(id);
                names.push(name);
            }
        }
        names
    }

    pub fn wait_for_process(&mut self, name: &str) {
        wait_until(name, || self.living().iter().any(|running| running.starts_with(name)));
    }

    /// Waits for its end and for that of all it started. Returns its exit code and its last event.
    pub fn end(mut self) -> (Option<i32>, Value) {
        let last = std::iter::from_fn(|| self.next_event()).last().unwrap_or_default();
        (self.exit_code(), last)
    }

    /// As `end`, without reading its output.
    pub fn exit_code(&mut self) -> Option<i32> {
        wait_until("it has ended", || self.child.try_wait().unwrap().is_some());
        wait_until("no process is left", || self.living().is_empty());
        self.child.wait().unwrap().code()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

struct Process {
    id: u32,
    name: String,
    parent: u32,
    session: u32,
}

/// All but zombies.
fn processes() -> impl Iterator<Item = Process> {
    std::fs::read_dir("/proc").unwrap().flatten().filter_map(|entry| {
        let id = entry.file_name().to_str()?.parse().ok()?;
        let stat = std::fs::read_to_string(entry.path().join("stat")).ok()?;
        let (name, rest) = stat.split_once('(')?.1.rsplit_once(") ")?;
        let fields: Vec<_> = rest.split(' ').collect();
        let (parent, session) = (fields[1].parse().ok()?, fields[3].parse().ok()?);
        (fields[0] != "Z").then(|| Process { id, name: name.to_owned(), parent, session })
    })
}
