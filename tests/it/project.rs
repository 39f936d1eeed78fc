//! Holds the code and the docs to what they say about themselves.

use std::collections::HashMap;
use std::path::PathBuf;

use regex::Regex;

use crate::support::{files_under, repository};

/// Each source file's top module, its path, and its code without the tests.
fn modules() -> Vec<(String, PathBuf, String)> {
    let source = repository().join("src");
    let is_code = |path: &PathBuf| {
        path.extension().is_some_and(|ending| ending == "rs")
            && !path.iter().any(|part| part == "tests" || part == "tests.rs")
    };
    let module = |path: PathBuf| {
        let name = path
            .strip_prefix(&source)
            .unwrap()
            .iter()
            .next()
            .unwrap()
            .to_str()
            .unwrap()
            .trim_end_matches(".rs")
            .to_owned();
        let code =
            std::fs::read_to_string(&path).unwrap().split("#[cfg(test)]\nmod tests {").next().unwrap().to_owned();
        (name, path, code)
    };
    files_under(&source).into_iter().filter(is_code).map(module).filter(|(name, ..)| name != "main").collect()
}

#[test]
fn a_module_imports_only_from_the_rows_above_it() {
    let page = std::fs::read_to_string(repository().join("ARCHITECTURE.md")).unwrap();
    let mut rows = HashMap::new();
    for row in Regex::new(r"(?m)^\| (\d+) \| ([^|]+) \|").unwrap().captures_iter(&page) {
        rows.extend(row[2].split(' ').map(|name| (name.trim_matches('`').to_owned(), row[1].parse::<u32>().unwrap())));
    }
    let import = Regex::new(r"crate::(\w+|\{[^;]*\})").unwrap();
    let mut wrong = Vec::new();
    for (module, path, code) in modules() {
        let own = rows.get(&module).unwrap_or_else(|| panic!("ARCHITECTURE.md does not list {module}"));
        for found in import.captures_iter(&code) {
            let used = found[1].split([',', '{', '}']).map(|name| name.trim().split("::").next().unwrap());
            wrong.extend(
                used.filter(|&name| name != module && rows.get(name).is_some_and(|row| row >= own))
                    .map(|name| format!("{} uses {name}", path.display())),
            );
        }
    }
    assert_eq!(wrong, [""; 0]);
}

#[test]
fn only_process_starts_programs_or_is_unsafe() {
    for (module, path, code) in modules() {
        assert!(
            module == "process" || !(code.contains("std::process::Command") || code.contains("unsafe ")),
            "{}",
            path.display()
        );
    }
}

#[test]
fn every_link_in_the_docs_leads_somewhere() {
    let link = Regex::new(r"\]\(([^)#:]+)(#[^)]*)?\)").unwrap();
    let mut pages = files_under(&repository().join("docs"));
    pages.extend(["README.md", "ARCHITECTURE.md", "SECURITY.md"].map(|name| repository().join(name)));
    for page in pages.iter().filter(|page| page.extension().is_some_and(|ending| ending == "md")) {
        for target in link.captures_iter(&std::fs::read_to_string(page).unwrap()) {
            assert!(page.with_file_name(&target[1]).exists(), "{} links to {}", page.display(), &target[1]);
        }
    }
}
