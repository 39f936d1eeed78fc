//! A measurement: how often the diagnosis names a fault that nobody chose. docs/measurements.md has the method.

use std::path::{Path, PathBuf};

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use regex::Regex;
use serde_json::{Value, json};

use super::text;
use crate::support::{Project, files_under, repository};

const FAILURES: usize = 200;
#[rustfmt::skip]
const SWAPS: [(&str, &str); 12] = [
    (" < ", " <= "), (" < ", " > "), (" == ", " != "), (" + ", " - "), (" - ", " + "), (" | ", " & "), (" & ", " | "),
    (" << ", " >> "), (" >> ", " << "), ("++", "--"), (" && ", " || "), ("(!", "("),
];

/// A healthy kernel: its files, its check and the options of its machine.
struct Kernel {
    files: Vec<PathBuf>,
    check: PathBuf,
    options: Vec<&'static str>,
}

/// Those that need no disk, and are whole in one folder.
fn kernels() -> Vec<Kernel> {
    let read = |path: &Path| std::fs::read_to_string(path).unwrap();
    let mut paths =
        [files_under(&repository().join("os/references")), files_under(&repository().join("tasks"))].concat();
    paths.sort();
    let found = paths.iter().filter_map(|path| match path.extension()?.to_str()? {
        "c" if path.with_extension("toml").exists() => {
            Some((vec![path.clone()], path.with_extension("toml"), read(path).lines().next()?.to_owned()))
        }
        "toml" if path.ends_with("task.toml") && !path.with_file_name("start").exists() => {
            Some((files_under(&path.with_file_name("solution")), path.with_file_name("check.toml"), read(path)))
        }
        _ => None,
    });
    let machines = [("rtl8139", "--nic=rtl8139"), ("e1000", "--nic=e1000"), ("x86_64", "--arch=x86_64")];
    let with_options = found.filter(|(.., about)| !about.contains("disk")).map(|(mut files, check, about)| {
        files.sort();
        Kernel {
            files,
            check,
            options: machines.iter().filter(|(word, _)| about.contains(word)).map(|machine| machine.1).collect(),
        }
    });
    with_options.collect()
}

/// Another operator, another number, or no statement.
fn mutated(line: &str, random: &mut TestRng) -> Option<String> {
    let code = line.split("//").next()?;
    let swaps = SWAPS.iter().filter(|(old, _)| code.contains(old)).map(|(old, new)| code.replacen(old, new, 1));
    let pattern = Regex::new(r"\b(0x[0-9A-Fa-f]+|\d+)\b").unwrap();
    let numbers = pattern.find_iter(code).map(|number| {
        let other = if number.as_str().starts_with("0x") {
            format!("({} >> 1)", number.as_str())
        } else {
            format!("({} + 1)", number.as_str())
        };
        format!("{}{other}{}", &code[..number.start()], &code[number.end()..])
    });
    let all: Vec<_> = swaps.chain(numbers).chain(code.trim_end().ends_with(");").then(|| ";".to_owned())).collect();
    all.get(random.next_u32() as usize % all.len().max(1)).cloned()
}

#[test]
#[ignore = "a measurement of some minutes; it prints each failure as a line of JSON"]
fn faults_that_nobody_chose() {
    let (kernels, mut random) = (kernels(), TestRng::from_seed(RngAlgorithm::ChaCha, &[14; 32]));
    let (heading, project) = (Regex::new(r"^\S.*?(\w+)\([^()]*(\(\(\w+\)\)[^()]*)*\) \{$").unwrap(), Project::new());
    let (mut seen_before, mut failures, mut crashes_and_hangs, mut named) = (Vec::new(), 0, 0, 0);
    while failures < FAILURES {
        let kernel = &kernels[random.next_u32() as usize % kernels.len()];
        let file = &kernel.files[random.next_u32() as usize % kernel.files.len()];
        let source = std::fs::read_to_string(file).unwrap();
        let mut lines: Vec<&str> = source.lines().collect();
        let at = random.next_u32() as usize % lines.len();
        let function =
            lines[..at].iter().rev().take_while(|line| **line != "}").find_map(|line| heading.captures(line));
        let Some((function, line)) = function.map(|found| found[1].to_owned()).zip(mutated(lines[at], &mut random))
        else {
            continue;
        };
        if seen_before.contains(&(file, at)) {
            continue;
        }
        seen_before.push((file, at));
        let original = std::mem::replace(&mut lines[at], &line);
        let _ = std::fs::remove_dir_all(project.root().join("os"));
        for each in &kernel.files {
            let name = if kernel.files.len() == 1 { "kernel.c".as_ref() } else { each.file_name().unwrap() };
            project.write(
                Path::new("os").join(name),
                if each == file { lines.join("\n").into() } else { std::fs::read(each).unwrap() },
            );
        }
        let ran = project.run(
            &[&["try", "--json", "--timeout=2.5", "--check", kernel.check.to_str().unwrap()], &kernel.options[..]]
                .concat(),
        );
        let seen = ran.json();
        if ran.code == Some(0) || seen["outcome"] == "build-failed" {
            continue;
        }
        let is_dead = seen["outcome"] == "crashed" || !seen["exception"].is_null();
        let is_hung = seen["outcome"] == "running" && seen["screen"]["changing"] == false;
        let places = [&seen["cause"], &seen["location"]].into_iter().chain(seen["backtrace"].as_array().unwrap());
        let names = |place: &Value| place["function"] == *function;
        let is_named = places.into_iter().any(names)
            || Regex::new(&format!(r"\b{function}\b")).unwrap().is_match(text(&seen["diagnosis"]));
        failures += 1;
        crashes_and_hangs += usize::from(is_dead || is_hung);
        named += usize::from((is_dead || is_hung) && is_named);
        let row = json!({"file": file.strip_prefix(repository()).unwrap(), "function": function, "old": original.trim(), "new": line.trim(),
            "crash": is_dead, "hang": is_hung, "named": is_named, "diagnosis": seen["diagnosis"]});
        println!("{row}");
    }
    println!(
        "{failures} failures; the changed function is named in {named} of the {crashes_and_hangs} crashes and hangs"
    );
    assert!(crashes_and_hangs > 0);
}
