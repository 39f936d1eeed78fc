//! The built-in tasks, and the user's own.

use super::{reference, reference_names};
use crate::support::{HELLO, Project, repository};

#[test]
fn every_solution_passes_and_every_wrong_one_fails() {
    let report = Project::new().run(&["bench", "--verify", "--json"]).exits(0).json();
    let boots = report["boots"].as_array().unwrap();
    assert!(boots.iter().filter(|boot| boot["kernel"] == "solution").count() >= 24);
    assert!(boots.iter().all(|boot| boot["warnings"] == serde_json::json!([])), "{report:#}");
}

/// Verifies copies of the tasks whose wrong solutions are these references.
fn references_fail(pairs: impl IntoIterator<Item = (String, String)>) {
    let project = Project::new();
    for (task, name) in pairs {
        let copy = project.root().join("tasks").join(&task);
        project.write(copy.join(format!("wrong-{name}/kernel.c")), reference(&format!("{name}.c")));
        for part in ["task.toml", "check.toml", "start", "solution"] {
            let original = repository().join("tasks").join(&task).join(part);
            if original.exists() && !copy.join(part).exists() {
                std::os::unix::fs::symlink(original, copy.join(part)).unwrap();
            }
        }
    }
    project.run(&["bench", "--verify", "--tasks", "tasks"]).exits(0);
}

#[test]
fn no_task_is_passed_by_the_reference_nearest_to_it() {
    let nearest = [("answer-ping", "pci_network_card"), ("checkerboard", "vga_mode_13h"), ("user-mode", "gdt_and_idt")];
    references_fail(nearest.map(|(task, name)| (task.into(), name.into())));
}

#[test]
#[ignore = "boots every reference against every task"]
fn no_task_is_passed_by_any_reference() {
    let tasks = super::names_in("tasks").into_iter().filter(|name| name != "README.md");
    references_fail(tasks.flat_map(|task| reference_names().into_iter().map(move |name| (task.clone(), name))));
}

#[test]
fn verify_finds_each_kind_of_false_label() {
    let project = Project::new();
    project.write("mine/task.toml", "version = 1\ntier = 1\ngoal = 'Print hello.'");
    project.write("mine/check.toml", "[[step]]\nexpect_text = 'hello'");
    project.write("mine/solution/kernel.c", HELLO.replace("hello", "hallo"));
    project.write("mine/wrong-but-right/kernel.c", HELLO);
    project.write("mine/wrong-typo/kernel.c", "void kernel_main(void) {");
    project.write("mine/wrong-silent/kernel.c", "void kernel_main(void) {}");
    project
        .run(&["bench", "--verify", "--tasks", "mine"])
        .exits(1)
        .says("mine/solution is not what its name says: expect_text \"hello\"")
        .says("mine/wrong-but-right is not what its name says: passed")
        .says("mine/wrong-typo is not what its name says")
        .says("1 of 4 boots went as labelled");
}

#[test]
fn tasks_are_listed_by_tier_and_a_slip_is_refused() {
    let project = Project::new();
    for tier in 1..=4 {
        let listed = project.run(&["bench", "--list", "--json", "--tier", &tier.to_string()]).exits(0).json();
        let tasks = listed["tasks"].as_array().unwrap();
        assert!(tasks.len() >= 6 && tasks.iter().all(|task| task["tier"] == tier));
    }
    project.run(&["bench", "snak"]).exits(2).says("did you mean `snake`?");
    project.run(&["bench", "snake", "--tier", "1"]).exits(2).says("no chosen task is of that tier");
    project.run(&["bench", "--tasks", "."]).exits(2).says("holds no task");
    project.run(&["bench", "--expect", "hello"]).exits(2).says("each task has its own check");
}
