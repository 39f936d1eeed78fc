//! An extra: kernels with faults that people reported, each in a folder with `kernel.c` and `expected.json`.

use serde_json::Value;

use super::{observe, text};
use crate::support::Project;

fn check_all(boot: &str) {
    let cases = std::fs::read_dir(std::env::var_os("MARAGING_CASES").expect("set MARAGING_CASES to a folder")).unwrap();
    for case in cases.map(|case| case.unwrap().path()).filter(|case| case.is_dir()) {
        let expected: Value = serde_json::from_slice(&std::fs::read(case.join("expected.json")).unwrap()).unwrap();
        let kernel = case.join("kernel.c");
        let mut args = vec![kernel.to_str().unwrap(), "--boot", boot];
        args.extend(expected["keys"].as_str().into_iter().flat_map(|keys| ["--keys", keys]));
        let seen = observe(&Project::new(), &args);
        let list = |name: &str| expected[name].as_array().into_iter().flatten().map(text).collect::<Vec<_>>();
        let (screen, diagnosis) = (text(&seen["screen"]["text"]), text(&seen["diagnosis"]).to_lowercase());
        let right = [
            seen["outcome"] == expected["outcome"],
            expected.get("exception").is_none_or(|exception| *exception == seen["exception"]),
            ["function", "line"]
                .iter()
                .all(|name| expected[name].is_null() || expected[name] == seen["location"][name]),
            list("screen").iter().all(|wanted| screen.contains(wanted)),
            list("not_on_screen").iter().all(|unwanted| !screen.contains(unwanted)),
            list("cause_words").iter().any(|word| diagnosis.contains(word))
                || (list("cause_words").is_empty() && diagnosis.is_empty()),
        ];
        assert_eq!(right, [true; 6], "{}: {seen:#}", case.display());
    }
}

#[test]
#[ignore = "needs a folder of cases in MARAGING_CASES"]
fn reported_faults_are_explained_after_a_direct_boot() {
    check_all("direct");
}

#[test]
#[ignore = "needs a folder of cases in MARAGING_CASES"]
fn reported_faults_are_explained_after_grub() {
    check_all("iso");
}
