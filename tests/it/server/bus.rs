//! Events on a real nats-server, and runs that go on without one.

use std::io::{BufRead, BufReader, Lines, Write};
use std::net::TcpStream;
use std::process::{Child, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use super::*;
use crate::model_server::{ModelServer, Port, Props};

const PASSWORD: &str = "p@ss+w0rd&more";
const LOGIN: &str = "me:p%40ss+w0rd&more";

struct Nats {
    server: Child,
    address: String,
}

impl Nats {
    fn start() -> Self {
        Self::with(&["--user", "me", "--pass", PASSWORD])
    }

    fn with(options: &[&str]) -> Self {
        let mut command = Command::new("nats-server");
        command.args(["--addr", "127.0.0.1", "--port", "-1"]).args(options);
        let mut server = command.stderr(Stdio::piped()).spawn().expect("scripts/test puts nats-server on PATH");
        let mut log = BufReader::new(server.stderr.take().unwrap()).lines().map_while(Result::ok);
        let address = log.find_map(|line| Some(line.split_once("client connections on ")?.1.to_owned())).unwrap();
        std::thread::spawn(move || log.count());
        Self { server, address }
    }

    fn subscribe(&self) -> Lines<BufReader<TcpStream>> {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
        let login = json!({"verbose": false, "user": "me", "pass": PASSWORD});
        write!(stream, "CONNECT {login}\r\nSUB maraging.> 1\r\nPING\r\n").unwrap();
        let mut lines = BufReader::new(stream).lines();
        assert!(lines.any(|line| line.unwrap() == "PONG"));
        lines
    }
}

impl Drop for Nats {
    fn drop(&mut self) {
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}

fn publishing_to(address: &str) -> Project {
    let project = Project::new();
    project.user_config(&format!("nats_url = 'nats://{address}'"));
    project
}

#[test]
fn a_subscriber_gets_every_event_of_a_run_in_order() {
    let nats = Nats::start();
    let mut lines = nats.subscribe().map(Result::unwrap);
    let project = publishing_to(&format!("{LOGIN}@{}", nats.address));
    let server = ModelServer::scripted([write_hello(), finish()]);
    let events = ran(&mut goal(&project, &server.url(), 2)).exits(0).events();
    let mut subject = String::new();
    for event in &events {
        subject = lines.find(|line| line.starts_with("MSG")).unwrap().split(' ').nth(1).unwrap().to_owned();
        assert_eq!(serde_json::from_str::<Value>(&lines.next().unwrap()).unwrap(), *event);
    }
    assert_eq!(subject.split('.').nth(2), events.last().unwrap()["run"].as_str());
    ran(project.command(&["doctor", "--api-url", &server.url()]).env("PATH", "")).says("ok      nats");
}

#[test]
fn a_run_goes_on_and_says_so_when_the_bus_is_absent_mute_or_misnamed() {
    let (nats, absent, mute) = (Nats::start(), Port::closed(), Port::closed());
    let _listener = mute.listen();
    let cases = [
        (absent.address(), "Start nats-server"),
        (mute.address(), "did not reach NATS"),
        (format!("me:wr0ng-password@{}", nats.address), "did not reach NATS"),
        ("me:wr0ng-password@:port".into(), "no NATS address"),
    ];
    for (address, warning) in cases {
        let server = ModelServer::scripted([sum(1)]);
        let ran = ran(&mut goal(&publishing_to(&address), &server.url(), 1)).exits(1).says(warning);
        assert!(!ran.stderr.contains("wr0ng-password"));
    }
}

#[test]
fn a_bus_that_freezes_during_a_run_does_not_hold_it_up() {
    let nats = Nats::start();
    let (mut lines, pid) = (nats.subscribe(), Pid::from_child(&nats.server));
    let mut script = [write_hello(), finish()].into_iter();
    let server = ModelServer::start(Props::default(), move |_| {
        if script.len() == 2 {
            assert!(lines.any(|line| line.unwrap().contains("\"started\"")));
            kill_process(pid, Signal::STOP).unwrap();
        }
        script.next().unwrap()
    });
    ran(&mut goal(&publishing_to(&format!("{LOGIN}@{}", nats.address)), &server.url(), 2)).exits(0);
}

#[test]
fn a_publish_that_the_bus_denies_is_reported() {
    let rules = Project::new();
    let only_listens = "authorization { users = [{user: me, password: pw, permissions: {publish: {deny: \">\"}}}] }";
    let nats = Nats::with(&["--config", rules.write("nats.conf", only_listens).to_str().unwrap()]);
    let server = ModelServer::scripted([write_hello(), finish()]);
    let project = publishing_to(&format!("me:pw@{}", nats.address));
    ran(&mut goal(&project, &server.url(), 2)).exits(0).says("NATS refused events").says("Permissions Violation");
}
