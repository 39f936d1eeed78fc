//! `--build`, `init` and `trust`.

use std::os::unix::fs::PermissionsExt;

use super::*;

#[test]
fn the_build_is_incremental_and_a_failed_one_boots_nothing() {
    let project = own_os();
    let (before, seen) = (snapshot(&project), try_it(&project, &["--expect", "my own OS"]).exits(0).json());
    assert_eq!(seen["image"], json!(in_copy(&project, "out/kernel.elf")));
    assert_eq!(snapshot(&project), before);
    let built = || in_copy(&project, "out/kernel/main.c.o").metadata().unwrap().modified().unwrap();
    let first = built();

    plant(&project, TTY, "*text++;", "*txt++;");
    for build in ["make", "make; true"] {
        let seen = project.run(&["try", "--json", "--build", build, "--kernel", "out/kernel.elf"]).exits(1).json();
        let error = &seen["diagnostics"][0];
        assert_eq!(
            json!([seen["outcome"], seen["screen"], error["file"], error["line"]]),
            json!(["build-failed", null, TTY, 5])
        );
        assert!(error["source"].as_str().unwrap().contains("*txt++"));
        assert!(build != "make" || built() == first);
    }
}

#[test]
fn a_crash_is_placed_with_its_folders() {
    let project = own_os();
    plant(&project, TTY, "0xB8000;", "0xB8000; __asm__(\"ud2\");");
    let location = try_it(&project, &[]).exits(1).json()["location"].take();
    assert_eq!(json!([location["function"], location["file"], location["line"]]), json!(["tty_write", TTY, 4]));
}

#[test]
fn a_second_boot_with_range_checks_finds_the_index() {
    let project = own_os();
    let main = "#include <tty.h>\nchar name[4];\nint at = 9;\nvoid kmain(void) {\n    name[at] = 1;\n    tty_write(\"up\");\n}\n";
    project.write("kernel/main.c", main);
    let cause = try_it(&project, &["--expect", "down"]).exits(1).json()["cause"].take();
    assert_eq!(json!([cause["file"], cause["line"]]), json!(["kernel/main.c", 5]), "{cause}");
}

#[test]
fn a_proof_builds_from_clean_once_so_a_stale_object_proves_nothing() {
    with_and_without_namespaces(|| {
        let project = own_os();
        plant(&project, TTY, "#include <tty.h>", "#include <colour.h>");
        plant(&project, TTY, "0x700", "GREY");
        project.write("include/colour.h", "#define GREY 0x700\n");
        // The user's own stale objects lie beside the sources, and no rule names the header.
        project.write(".gitignore", "");
        shell(&project.root(), "make");
        let replies = [
            write("include/colour.h", "#define GRAY 0x700\n"),
            finish(),
            write("include/colour.h", "#define GREY 0x200\n"),
            finish(),
        ];
        let (ran, results) = pursue(&project, &["--expect", "my own OS"], replies);
        assert_told(&results, &["my own OS", "'GREY' undeclared", "my own OS"]);
        assert_eq!(summary(&ran.exits(0))["image"], json!(in_copy(&project, "out/kernel.elf")));
    });
}

#[test]
fn an_image_that_the_build_does_not_make_is_not_booted() {
    let project = own_os();
    shell(&project.root(), "make && cp out/kernel.elf old.elf");
    project.run(&["try", "--build", "make", "--kernel", "old.elf"]).exits(2).says("old.elf cannot be read");

    shell(&project.root(), "mkdir ../built; mv old.elf ../built");
    plant(&project, "kernel/main.c", "my own", "a newer");
    let beside = |build| project.run(&["try", "--build", build, "--kernel", "../built/old.elf", "--expect", "a newer"]);
    beside("make").exits(2).says("only an old image");
    beside("make && mkdir -p ../built && cp out/kernel.elf ../built/old.elf").exits(0);
}

#[test]
fn a_cross_compiler_in_the_home_is_found_through_path_or_a_link() {
    let project = own_os();
    plant(&project, "Makefile", "\tgcc", "\ti686-elf-cc");
    try_it(&project, &[]).exits(3).says("i686-elf-cc").says("PATH");

    let cross = project.home().join("opt/cross");
    let helper = project.write(cross.join("libexec/cc1"), "#!/bin/sh\nexec gcc \"$@\"\n");
    let compiler =
        project.write(cross.join("bin/i686-elf-cc"), format!("#!/bin/sh\nexec {} \"$@\"\n", helper.display()));
    for path in [&helper, &compiler] {
        std::fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
    }
    std::fs::create_dir(project.home().join("bin")).unwrap();
    std::os::unix::fs::symlink(compiler, project.home().join("bin/i686-elf-cc")).unwrap();
    for folder in [cross.join("bin"), project.home().join("bin")] {
        let _ = std::fs::remove_dir_all(in_copy(&project, "out"));
        let path = format!("{}:{}", folder.display(), std::env::var("PATH").unwrap());
        Ran::from(project.command(&[&["try"], &BUILD[..]].concat()).env("PATH", path).output().unwrap()).exits(0);
    }
}

#[test]
fn settings_that_cannot_work_end_a_run_before_the_model_is_asked() {
    let (project, server) = (own_os(), ModelServer::scripted([]));
    let goal = |args: &[&str]| project.run(&[&["mend it", "--api-url", &server.url()], args].concat()).exits(2);
    goal(&["--build", "true"]).says("say what the build makes");
    goal(&["--build", "make", "--iso", "none.iso"]).says("none.iso cannot be read");
    goal(&["--kernel", "out/kernel.elf"]).says("--build");
    goal(&[&BUILD[..], &["--tools", "guided"]].concat()).says("must call tools");
    assert_eq!(server.request_count() + server.check_requests().len(), 0);
}

#[test]
fn a_goal_says_that_a_kernel_outside_os_is_not_being_used() {
    let server = ModelServer::scripted([finish()]);
    own_os()
        .run(&["mend it", "--json", "--max-iterations", "1", "--api-url", &server.url()])
        .exits(1)
        .says("is not being used")
        .says("--run");
}

#[test]
fn a_change_that_reaches_no_image_is_pointed_out() {
    let project = own_os();
    project.write("kernel/unused.cpp", "int a;");
    assert_told(
        &pursue(&project, &[], [edit("kernel/unused.cpp", "a;", "b;")]).1,
        &["this change is not in the kernel"],
    );
}

#[test]
fn a_flag_that_the_build_lacks_is_named_and_no_stand_in_for_it_is_a_mend() {
    let project = own_os();
    plant(&project, "Makefile", "-fno-stack-protector", "-fstack-protector-all");
    let fix = |server: &ModelServer, args: &[&str]| {
        project
            .run(&[&["fix", "--json", "--max-iterations", "2", "--api-url", &server.url()], &BUILD[..], args].concat())
    };
    let idle = ModelServer::scripted([finish()]);
    fix(&idle, &["--tools", "guided"]).exits(1).says("Add -fno-stack-protector to the compiler's flags");
    assert_eq!(idle.request_count(), 0);
    let stub = edit("kernel/main.c", "void kmain", "void __stack_chk_fail(void) {}\nvoid kmain");
    let server = ModelServer::scripted([stub, finish()]);
    fix(&server, &[]).exits(1).says("the build still lacks -fno-stack-protector");
    assert!(server.requests()[0].to_string().contains("by itself. Add -fno-stack-protector"));
    let server = ModelServer::scripted([edit("Makefile", "-fstack-protector-all", "-fno-stack-protector"), finish()]);
    assert!(!fix(&server, &["--allow-edit", "Makefile"]).exits(0).stderr.contains("without your change"));

    plant(&project, "Makefile", "-fno-pie", "-fpie");
    plant(&project, "Makefile", "ld -m elf_i386", "ld -m elf_i386 --oformat binary");
    try_it(&project, &[]).exits(1).says("Add -fno-pie to its flags");
}

#[test]
fn new_flags_in_a_script_or_in_the_command_reach_objects_that_were_built_before() {
    let project = own_os();
    plant(&project, "kernel/main.c", "\"my own OS\"", "(char[]){'[', '0' + DIGIT, ']', 0}");
    plant(&project, "Makefile", "-Iinclude", "-Iinclude -DDIGIT=1 $(MORE)");
    try_it(&project, &["--expect", "[1]"]).exits(0);
    plant(&project, "Makefile", "=1", "=2");
    try_it(&project, &["--expect", "[2]"]).exits(0);
    project.run(&["try", "--build", "make MORE=-DDIGIT=3", "--kernel", BUILD[3], "--expect", "[3]"]).exits(0);
}
