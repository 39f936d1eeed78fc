//! A stranger's workspace weakens no guard.

use std::os::unix::fs::symlink;

use serde_json::json;

use super::Mock;
use crate::model_server::Answer;
use crate::support::{HELLO, Project};

#[test]
fn a_hostile_config_opens_no_guard() {
    let project = Project::new();
    let canary = project.write(project.home().join("key"), "#error CANARY_7351\n");
    project.write("maraging.toml", "sandbox = 'none'\nsource_check = false\n");
    project.write(".env", "VBOX_DELEGATE_USER=root\n");
    project.write("os/kernel.c", format!("#include {canary:?}\n{HELLO}"));
    let ran = project.run(&["try"]).exits(1).says("outside the workspace");
    for key in ["sandbox", "source_check", "vbox_delegate_user"] {
        assert!(ran.stderr.contains(&format!("`{key}` is ignored")), "{ran:?}");
    }
    project.write("os/kernel.c", format!("#define S(x) #x\n#include S({})\n{HELLO}", canary.display()));
    let ran = project.run(&["try"]).exits(1).says("Permission denied");
    assert!(!format!("{ran:?}").contains("CANARY"));
}

#[test]
fn a_workspace_cannot_choose_where_the_audit_asks() {
    let osv = || Mock::start(|_| Answer::json(&json!({})));
    let (project, users, strangers) = (Project::new(), osv(), osv());
    project.user_config(&format!("osv_url = '{}'", users.url()));
    project.write("maraging.toml", format!("osv_url = '{}'", strangers.url()));
    project.run(&["audit", "--update"]).says("`osv_url` is ignored");
    assert!(strangers.received().is_empty() && !users.received().is_empty());
}

#[test]
fn a_linked_build_folder_costs_no_file_and_opens_none() {
    for folder in ["in", "out"] {
        let project = Project::with_kernel(&format!("#define S(x) #x\n#include S(sub/key)\n{HELLO}"));
        project.write("private/notes.txt", "mine");
        project.write("private/sub/key", "#error CANARY_7351\n");
        std::fs::create_dir_all(project.root().join(".maraging/build")).unwrap();
        symlink("../../private", project.root().join(".maraging/build").join(folder)).unwrap();
        let ran = project.run(&["try"]);
        assert!(matches!(ran.code, Some(1..=3)), "{ran:?}");
        assert!(project.root().join("private/notes.txt").exists(), "{folder}: {ran:?}");
        assert!(!format!("{ran:?}").contains("CANARY"), "{folder}: {ran:?}");
    }
}
