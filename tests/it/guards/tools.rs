//! A fault of the build tools is never blamed on the model.

use std::os::unix::fs::PermissionsExt;

use super::{hello_run, model_that_tries};
use crate::support::{HELLO, Project, Ran};

#[test]
fn a_broken_tool_ends_the_run_and_the_model_hears_nothing_of_it() {
    let faults = [
        ("gcc", "echo \"gcc: fatal error: cannot execute 'cc1'\" >&2; exit 1", "cannot execute 'cc1'"),
        ("gcc", "echo 'kernel.c:1:1: fatal error: stdint.h: No such file' >&2; exit 1", "on a sound file too"),
        ("as", "echo 'as: error while loading shared libraries' >&2; exit 127", "shared libraries"),
        ("ld", "kill -SEGV $$", "SIGSEGV"),
    ];
    for (tool, fault, told) in faults {
        let (project, model) = (Project::new(), model_that_tries(&[]));
        let sound = format!("$(command -v i686-linux-gnu-{tool} || command -v {tool})");
        let script = format!("#!/bin/sh\ncase \"$*\" in *' -o '*) {fault};; esac\nexec {sound} \"$@\"\n");
        let broken = project.write(project.home().join(format!("bin/i686-elf-{tool}")), script);
        std::fs::set_permissions(&broken, PermissionsExt::from_mode(0o755)).unwrap();
        let path = format!("{}:{}", broken.parent().unwrap().display(), std::env::var("PATH").unwrap());
        let ran: Ran = hello_run(&project, &model, &["--sandbox", "none"]).env("PATH", path).output().unwrap().into();
        ran.exits(3).says("no fault of the sources").says(told);
        assert_eq!(model.request_count(), 1);
    }
}

#[test]
fn a_header_that_hides_a_standard_one_is_a_fault_of_the_sources() {
    let project = Project::with_kernel(&format!("#include <stdint.h>\n{HELLO}"));
    project.write("os/stdint.h", "#error mine\n");
    project.run(&["try"]).exits(1).says("stdint.h:1");
}
