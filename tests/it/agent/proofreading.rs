//! `fix`: a small model reads the code, and what it would have written is tried.

use std::sync::{Arc, Mutex};

use regex::Regex;
use serde_json::{Value, json};

use super::run;
use crate::model_server::{Answer, ModelServer, Props};
use crate::support::Project;

const KERNEL: &str = "#include <stdio.h>\nchar word[] = \"master\";\nint cells[4] = {1, 2, 3, 4};\n\
                      void copy(char *to, const char *from) {\n    while (*from)\n        *to++ = *from++;\n    *to = 0;\n}\n\
                      int sum(int first, int count) {\n    int total = 0;\n    for (int i = first; i < count; i++)\n        \
                      total += cells[i];\n    if (!first)\n        total = total * 30 / 4;\n    return total - count;\n}\n\
                      void kernel_main(void) {\n    copy(word, \"yoda\");\n    printf(\"[%s %d]\", word, sum(0, 3));\n}\n";

/// A model that has no answer to a question, and goes on from any beginning of a known text with its likelihood.
/// It also returns what it has read.
fn reader(known: Vec<(String, f64)>) -> (ModelServer, Arc<Mutex<String>>) {
    reader_that_answers(|_| "...", known)
}

/// The answer depends on what it has read.
fn reader_that_answers(
    answer: impl Fn(&str) -> &'static str + Send + 'static,
    known: Vec<(String, f64)>,
) -> (ModelServer, Arc<Mutex<String>>) {
    let (piece, read) =
        (Regex::new(r" ?[A-Za-z_]+|\d+| ?[-+*/<>=!]+| ?\S\n?|\s").unwrap(), Arc::<Mutex<String>>::default());
    let (log, so_far) = (read.clone(), read.clone());
    let server = ModelServer::start(Props { supports_tools: false, ..Props::default() }, move |_| {
        Answer::text(answer(&so_far.lock().unwrap()))
    });
    let server = server.intercept(move |request| {
        if request.path == "/tokenize" {
            let pieces =
                piece.find_iter(request.body["content"].as_str()?).map(|found| json!({"piece": found.as_str()}));
            return Some(Answer::json(&json!({"tokens": Vec::from_iter(pieces)})));
        }
        let prompt = request.body["prompt"].as_str()?;
        log.lock().unwrap().push_str(prompt);
        let read = prompt.strip_prefix("// kernel.c\n")?;
        let rests = Vec::from_iter(known.iter().filter_map(|(text, odds)| Some((text.strip_prefix(read)?, odds))));
        let rest = rests.first().map_or("", |(rest, _)| rest);
        let stops = request.body["stop"].as_array().into_iter().flatten().filter_map(Value::as_str);
        let content = &rest[..stops.filter_map(|stop| rest.find(stop)).min().unwrap_or(0)];
        let guesses =
            rests.iter().filter_map(|(rest, odds)| Some(json!({"token": piece.find(rest)?.as_str(), "logprob": odds})));
        let guesses = Vec::from_iter(guesses.chain([json!({"token": "\n", "logprob": -9.0})]));
        Some(Answer::json(&json!({
            "content": content,
            "tokens_predicted": 1,
            "completion_probabilities": [{"top_logprobs": guesses}],
        })))
    });
    (server, read)
}

fn fix(right: &str, wrong: &str, log_probability: f64, code: i32) -> String {
    assert_eq!(KERNEL.matches(right).count(), 1, "{right}");
    let project = Project::with_kernel(KERNEL.replace(right, wrong).as_str());
    let (server, read) = reader(vec![(KERNEL.into(), log_probability)]);
    run(&project, &server, &["fix", "--expect", "[yoda 42]"]).exits(code);
    let read = read.lock().unwrap();
    assert!(read.contains("int sum(") && !read.contains("42"), "the symptom is not shown");
    project.read("os/kernel.c")
}

#[test]
fn a_wrong_operator_name_or_number_is_put_right() {
    for (right, wrong) in [("i < count", "i <= count"), ("cells[i]", "cells[first]"), ("* 30", "* 300")] {
        assert_eq!(fix(right, wrong, -0.1, 0), KERNEL);
    }
}

#[test]
fn a_missing_mark_operand_or_closing_statement_is_added() {
    for (right, wrong) in [("(!first)", "(first)"), (" - count;", ";"), ("    *to = 0;\n", "")] {
        assert_eq!(fix(right, wrong, -0.1, 0).replace(' ', ""), KERNEL.replace(' ', ""));
    }
}

#[test]
fn two_operations_change_places_again_and_a_stray_semicolon_goes() {
    for (right, wrong) in [("* 30 / 4", "/ 4 * 30"), ("while (*from)", "while (*from);")] {
        assert_eq!(fix(right, wrong, -0.1, 0), KERNEL);
    }
}

#[test]
fn a_faint_guess_is_not_tried_though_it_would_pass() {
    assert_eq!(fix("i < count", "i <= count", -3.0, 1), KERNEL.replace("i < count", "i <= count"));
}

#[test]
fn a_change_that_passes_is_refused_if_the_rest_of_its_line_then_reads_worse() {
    // With `/ 5` the sum comes out the same, but the model meant to go on otherwise.
    let (wrong, meant) = (KERNEL.replace("30 / 4", "38 / 4"), KERNEL.replace("30 / 4;", "38 / 5 + 1;"));
    let (project, (server, _)) = (Project::with_kernel(&wrong), reader(vec![(meant, -0.1), (wrong.clone(), -1.0)]));
    let ran = run(&project, &server, &["fix", "--expect", "[yoda 42]"]).exits(1);
    assert!(super::refusals(&ran).iter().any(|reason| reason.contains("by chance")));
    assert_eq!(project.read("os/kernel.c"), wrong);
}

#[test]
fn an_answer_that_passes_is_refused_if_it_reads_much_worse_than_the_old_line() {
    let wrong = KERNEL.replace("sum(0, 3)", "sum(0, 2)");
    let fix = |answer, log_probability, code| {
        let known = vec![(KERNEL.into(), log_probability), (wrong.clone(), -0.1)];
        let (project, (server, _)) = (Project::with_kernel(&wrong), reader_that_answers(move |_| answer, known));
        run(&project, &server, &["fix", "--expect", "[yoda 42]", "--max-iterations", "2"]).exits(code)
    };
    let answer = "printf(\"[%s %d]\", word, sum(0, 3));";
    fix(answer, -0.3, 0);
    assert!(super::refusals(&fix(answer, -2.0, 1)).iter().any(|reason| reason.contains("by chance")));
}

#[test]
fn an_answer_is_refused_if_a_likelier_change_has_passed_too_and_that_one_is_named() {
    // `/ 5` makes up for the wrong 38, and so does a 30.
    let (wrong, made_up) = (KERNEL.replace("30 / 4", "38 / 4"), KERNEL.replace("30 / 4", "38 / 5"));
    let known = vec![(KERNEL.into(), -0.1), (wrong.clone(), -0.3), (made_up, -0.5)];
    let answer = |read: &str| if read.contains("return total") { "total = total * 38 / 5;" } else { "..." };
    let (project, (server, _)) = (Project::with_kernel(&wrong), reader_that_answers(answer, known));
    let ran = run(&project, &server, &["fix", "--expect", "[yoda 42]"]).exits(1);
    assert_eq!(super::refusals(&ran).iter().filter(|reason| reason.contains("by chance")).count(), 2);
    ran.says("perhaps by chance: kernel.c:14 `total = total * 30 / 4;`");
    assert_eq!(project.read("os/kernel.c"), wrong);
}

/// What is left of a kernel that does not build, by a model that would have written `meant`.
fn built(broken: &str, meant: &str, code: i32) -> String {
    let (project, (server, _)) = (Project::with_kernel(broken), reader(vec![(meant.into(), -0.1)]));
    run(&project, &server, &["fix", "--max-iterations", "3"]).exits(code);
    project.read("os/kernel.c")
}

#[test]
fn a_slip_that_stops_the_build_is_put_right_also_in_a_line_before_the_error() {
    for (right, wrong) in [("cells[i]", "cells[i"), ("total = 0;", "total = 0"), ("(char *to", "(const char *to")] {
        assert_eq!(built(&KERNEL.replace(right, wrong), KERNEL, 0), KERNEL);
    }
}

#[test]
fn a_guess_that_builds_is_no_mend_if_it_computes_something_else_or_brings_a_warning() {
    for (right, wrong, guess) in [
        ("cells[i]", "cells[i", "cells[i+first]"),
        ("total - count", "total count", "total"),
        ("* 30 / 4", "* 30 4", "* 30; 4"),
    ] {
        let broken = KERNEL.replace(right, wrong);
        assert_eq!(built(&broken, &KERNEL.replace(right, guess), 1), broken);
    }
}
