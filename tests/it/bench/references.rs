//! Each reference kernel against its own check file.

use serde_json::json;

use super::{reference, reference_names};
use crate::support::Project;

fn every_reference_passes(boot: &str, optimize: &str, arch: &str) {
    let names = reference_names();
    assert!(names.len() >= 12);
    let project = Project::new();
    project.write("maraging.toml", format!("optimize = '{optimize}'\narch = '{arch}'"));
    for name in names {
        let source = reference(&format!("{name}.c"));
        let summary = source.lines().next().unwrap();
        assert!(summary.starts_with("// "), "{name} needs a first line for the index");
        if summary.contains(" only)") && !summary.contains(arch) {
            continue;
        }
        project.write("os/kernel.c", &source);
        project.write("check.toml", reference(&format!("{name}.toml")));
        let nic = if summary.contains("--nic rtl8139") { "rtl8139" } else { "none" };
        project.write("disk.img", [0; 512]);
        let disk: &[&str] = if summary.contains("--disk") { &["--disk", "disk.img"] } else { &[] };
        let ran =
            project.run(&[&["try", "--json", "--check", "check.toml", "--boot", boot, "--nic", nic], disk].concat());
        assert_eq!(ran.code, Some(0), "{name}: {ran:?}");
        let observation = ran.json();
        assert_eq!((&observation["diagnostics"], &observation["diagnosis"]), (&json!([]), &json!("")), "{name}");
    }
}

#[test]
fn every_reference_passes_its_check_without_a_warning() {
    every_reference_passes("direct", "O0", "i386");
}

#[test]
fn every_reference_passes_in_long_mode() {
    every_reference_passes("direct", "O0", "x86_64");
}

#[test]
#[ignore = "boots every reference again, through GRUB"]
fn every_reference_passes_optimised_and_through_grub() {
    every_reference_passes("iso", "O2", "i386");
    every_reference_passes("iso", "O2", "x86_64");
}
