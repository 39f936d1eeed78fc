//! A source that would take endless memory, time or disk gets a clear error, and the run goes on.

use super::{contents, hello_run, lend_microvm_guest, model_that_tries, result_of, write_kernel};
use crate::model_server::ModelServer;
use crate::support::{HELLO, Project, Ran};

const ENDLESS_INCLUDES: &str = "#if __INCLUDE_LEVEL__ < 60\n#include __FILE__\n#include __FILE__\n#endif\n";
const HUGE_ARRAY: &str = "char huge[300 << 20] = {1};\n";

/// Lets the model try `source`, and then succeed. Returns what it was told of the attempt.
fn told_of(project: &Project, source: &str) -> String {
    let model = model_that_tries(&[&format!("{source}{HELLO}")]);
    Ran::from(hello_run(project, &model, &[]).output().unwrap()).exits(0);
    result_of(&model, 0)
}

#[test]
fn a_macro_explosion_is_stopped_at_the_memory_limit() {
    let long = "x".repeat(1000);
    let source =
        format!("#define A(x) x x x x x x x x\nconst char *s = A(A(A(A(A(A(A(A(A(A(A(A(\"{long}\"))))))))))));\n");
    let told = told_of(&Project::new(), &source);
    assert!(told.contains("out of memory"), "{told}");
}

#[test]
fn a_300_mb_array_is_refused_and_fills_no_disk() {
    let project = Project::new();
    let told = told_of(&project, HUGE_ARRAY);
    assert!(told.contains("larger than the limit"), "{told}");
    assert!(contents(&project.root()).iter().map(Vec::len).sum::<usize>() < 30 << 20);
}

#[test]
fn three_thousand_errors_make_a_short_message() {
    let source: String = (0..3000).map(|n| format!("#error {n}\n")).collect();
    let told = told_of(&Project::new(), &source);
    assert!(told.contains("#error 0") && told.len() < 4000, "{told}");
}

#[test]
fn an_endless_compile_is_stopped_at_the_time_limit() {
    let project = Project::new();
    project.user_config("build_seconds = 2");
    let model = ModelServer::scripted([write_kernel(ENDLESS_INCLUDES), write_kernel(HELLO)]);
    Ran::from(hello_run(&project, &model, &["--max-iterations", "2"]).output().unwrap()).exits(1);
    assert!(result_of(&model, 0).contains("limit of time (2 s)"), "{}", result_of(&model, 0));
    assert_eq!(project.read("os/kernel.c"), HELLO);
}

#[cfg(target_arch = "x86_64")]
fn errors_under_microvm(user_config: &str, sources: &[(&str, &str)]) -> Vec<String> {
    let project = Project::new();
    project.user_config(user_config);
    lend_microvm_guest(&project);
    let mut args = vec!["--sandbox", "microvm"];
    for (name, source) in sources {
        project.write(format!("os/{name}"), source);
        args.push(name);
    }
    let diagnostics = project.observe(&args)["diagnostics"].as_array().unwrap().clone();
    let about = |name: &str| diagnostics.iter().find(|found| found["file"] == name).unwrap()["message"].to_string();
    sources.iter().map(|(name, _)| about(name)).collect()
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "boots a microvm for each build"]
fn the_microvm_limits_memory_and_disk() {
    let sources = [("memory.c", "#include \"/dev/zero\"\n"), ("disk.s", ".data\n.zero 300000000\n")];
    let errors = errors_under_microvm("source_check = false\nmicrovm_memory_mb = 320", &sources);
    assert!(errors[0].contains("out of memory") && errors[1].contains("larger than the limit"), "{errors:?}");
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "boots the microVM twice, and waits out the limit"]
fn the_microvm_limits_time() {
    let errors = errors_under_microvm("build_seconds = 5", &[("kernel.c", ENDLESS_INCLUDES)]);
    assert!(errors[0].contains("limit of time (5 s)"), "{errors:?}");
}
