//! What a build may not do, shown with canaries.

use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use super::*;

/// Whether a shell command succeeds as part of a build.
fn succeeds(project: &Project, command: &str, args: &[&str]) -> bool {
    let build = format!("make && if ({command}) >/dev/null 2>&1; then echo yes; else echo no; fi > out/verdict");
    project.run(&[&["try", "--build", &build, "--kernel", "out/kernel.elf"], args].concat()).exits(0);
    project.read("out/verdict") == "yes\n"
}

/// Each command must work without the sandbox, or its failure would show nothing.
#[track_caller]
fn is_stopped(project: &Project, commands: &[String]) {
    assert!(!succeeds(
        project,
        &commands.iter().map(|command| format!("({command})")).collect::<Vec<_>>().join(" || "),
        &[]
    ));
    assert!(succeeds(project, &commands.join(" && "), &["--sandbox", "none"]));
}

#[test]
fn a_build_reads_no_private_file_and_no_variable() {
    let project = own_os();
    let private =
        [".ssh/id_rsa", ".local/share/keyring", "notes"].map(|name| project.write(project.home().join(name), "canary"));
    project.write(".env", "TOKEN=canary");
    project.write(".git/config", "canary");
    std::os::unix::fs::symlink(&private[2], project.root().join("link")).unwrap();
    let paths =
        private.iter().map(|path| path.display().to_string()).chain([".env", ".git/config", "link"].map(Into::into));
    is_stopped(&project, &paths.map(|path| format!("grep canary {path}")).collect::<Vec<_>>());

    is_stopped(&project, &["ls ~/.ssh | grep id_rsa".into()]);

    let mut command = project.command(&["try", "--build", "make && env > out/env", "--kernel", "out/kernel.elf"]);
    Ran::from(command.env("MY_TOKEN", "canary").output().unwrap()).exits(0);
    assert!(project.read("out/env").contains("PATH=") && !project.read("out/env").contains("canary"));
}

#[test]
fn a_build_writes_only_in_the_project_and_its_scratch_folder() {
    let project = own_os();
    let outside = project.write(project.home().join("canary"), "alive");
    project.write(".git/HEAD", "ref");
    project.write("maraging.toml", "");
    let (path, home) = (outside.display(), project.home());
    let commands = [
        format!("echo dead > {path}"),
        format!("touch {}/new", home.display()),
        format!("chmod 600 {path}"),
        "echo x > .git/HEAD".into(),
        "touch .git/hook".into(),
        "touch .maraging/x".into(),
        "echo '#' > maraging.toml".into(),
    ];
    assert!(!succeeds(&project, &commands.join(" || "), &[]));
    assert!(project.read(&outside) == "alive" && outside.metadata().unwrap().permissions().mode() & 0o044 != 0);
    is_stopped(&project, &commands);
    assert!(succeeds(
        &project,
        "mktemp && ln -sf kernel.elf out/link && timeout 9 cp -a boot out/copy && rm -r out/copy",
        &[]
    ));
}

#[test]
fn a_build_opens_no_socket_and_signals_no_other_process() {
    let (project, listener) = (own_os(), TcpListener::bind("127.0.0.1:0").unwrap());
    let mut bystander = Command::new("cat").stdin(std::process::Stdio::piped()).spawn().unwrap();
    let port = listener.local_addr().unwrap().port();
    is_stopped(
        &project,
        &[format!("bash -c 'echo > /dev/tcp/127.0.0.1/{port}'"), format!("kill -CONT {}", bystander.id())],
    );
    drop(bystander.stdin.take());
    assert!(bystander.wait().unwrap().success());
}

#[test]
fn a_build_is_stopped_at_its_time_limit() {
    let project = own_os();
    project.user_config("build_seconds = 1");
    project.run(&["try", "--build", "tail -f /dev/null", "--kernel", "k"]).exits(3).says("build_seconds");
}

#[test]
fn a_workspaces_build_runs_only_while_it_is_trusted() {
    let project = own_os();
    let has_run = || std::fs::remove_file(project.root().join("ran")).is_ok();
    project.write("maraging.toml", "build = 'touch ran; make'\nkernel = 'out/kernel.elf'\nallow_edit = ['Makefile']");
    for command in ["try", "mcp", "mend it", "chat"] {
        project.run(&[command]).exits(2).says("maraging-loop trust").says("`allow_edit` is ignored");
    }
    assert!(!has_run());
    project.run(&["trust"]).exits(0);
    project.run(&["try"]).exits(0);
    assert!(has_run());
    plant(&project, "maraging.toml", "; make", " && make");
    project.run(&["try"]).exits(2);
    assert!(!has_run());
}

#[test]
fn a_journals_build_runs_only_if_the_user_gave_it_here() {
    let project = own_os();
    pursue(&project, &["--expect", "my own OS"], []).0.exits(1);
    let server = ModelServer::scripted([finish()]);
    let resume = || project.run(&["resume", "--api-url", &server.url()]);
    resume().exits(0);
    std::fs::remove_dir_all(project.home().join(".local/share/maraging-loop/trusted")).unwrap();
    resume().exits(2).says("Pass it with --build");
}
