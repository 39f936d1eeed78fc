//! SECURITY.md names only tests that exist.

use super::contents;
use crate::support::repository;

#[test]
fn every_test_that_the_security_page_names_exists() {
    let files = ["src", "tests"].map(|folder| contents(&repository().join(folder))).concat();
    let code = String::from_utf8_lossy(&files.concat()).into_owned();
    let first_function = |text| Some(str::split_once(text, "fn ")?.1.split_once('(')?.0);
    let tests: Vec<_> = code.split("#[test]").skip(1).filter_map(first_function).collect();
    let page = std::fs::read_to_string(repository().join("SECURITY.md")).unwrap();
    // No setting has a name of four words.
    let is_test = |span: &&str| span.trim_start_matches('_').matches('_').count() > 2 && !span.contains([' ', '/']);
    let named: Vec<_> = page.split('`').skip(1).step_by(2).filter(is_test).collect();
    let missing: Vec<_> = named.iter().filter(|name| !tests.contains(name)).collect();
    assert!(named.len() > 20 && missing.is_empty(), "{missing:?}");
}
