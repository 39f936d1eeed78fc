//! The user's files stay theirs, and are read as they are, wherever the workspace lies.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use super::{hello_run, model_that_tries};
use crate::support::{CRASHING, HELLO, Project, Ran};

#[test]
fn a_workspace_works_under_any_path() {
    let long = vec!["d".repeat(200); 6].join("/");
    for folder in [b"a=b, c's \"d\" $e:%".as_slice(), b"caf\xE9", long.as_bytes()] {
        let (project, model) = (Project::new(), model_that_tries(&[CRASHING]));
        let root = project.root().join(OsStr::from_bytes(folder));
        std::fs::create_dir_all(&root).unwrap();
        Ran::from(hello_run(&project, &model, &["--json"]).current_dir(&root).output().unwrap())
            .exits(0)
            .says("kernel.c:3");
        for command in ["report", "restore", "memory"] {
            Ran::from(project.command(&[command, "--json", "-C"]).arg(&root).output().unwrap()).exits(0).json();
        }
    }
}

#[test]
fn a_users_menu_stays_and_their_images_are_kept() {
    let project = Project::with_kernel(HELLO);
    for name in ["isodir/boot/grub/grub.cfg", "os/os.iso", "os/kernel.bin"] {
        project.write(name, name);
    }
    project.run(&["try", "--boot", "iso"]).exits(0).says("os/os.iso is kept");
    assert_eq!(project.read("isodir/boot/grub/grub.cfg"), "isodir/boot/grub/grub.cfg");
    assert_eq!(project.read(".maraging/originals/os.iso"), "os/os.iso");
    assert_eq!(project.read(".maraging/originals/kernel.bin"), "os/kernel.bin");
}

#[test]
fn code_page_437_art_stays_endings_count_in_any_case_and_what_is_left_out_is_named() {
    let project = Project::new();
    let art = b"void show(void) { for (int i = 0; i < 3; i++) ((short *)0xB8000)[i] = 0x700 | (unsigned char)\"\xC9\xCD\xBB\"[i]; }";
    project.write("os/ART.C", art);
    project.write("os/KERNEL.C", "void show(void);\nvoid kernel_main(void) { show(); }\n");
    project.write("os/my notes.c", "");
    project.write("os/shell.cpp", "");
    project.run(&["try", "--expect", "╔═╗"]).exits(0).says("my notes.c").says("shell.cpp");
}
