//! Asks for the check, in a request of its own that holds the goal and nothing of any kernel.

use anyhow::Result;
use serde_json::{Map, Value, json};

use super::{prompts, spelling};
use crate::check::{self, Step, step_schema};
use crate::config::Config;
use crate::error::{Refusal, refuse};
use crate::keys;
use crate::llm::{Message, Reply, Request};
use crate::proof::{self, Quotation};
use crate::tools;
use crate::workbench::Workbench;

/// Requests for one check: after the first, the model is told what was wrong.
const ATTEMPTS: usize = 2;
const MAX_STEPS: usize = 12;
const REPLY_TOKENS: u32 = 400;
/// The likeliest check first, and another one in its place.
const TEMPERATURES: [f64; 2] = [0.0, 0.7];
const INPUT_STEPS: [&str; 5] = ["keys", "serial", "mouse", "udp", "wait_ms"];
/// What a reply may say that the kernel reads, and the kind of step that gives it. Said first, it is seldom forgotten.
const INPUTS: [(&str, &str); 4] = [("keys", "keys"), ("line", "keys"), ("mouse", "mouse"), ("serial", "serial")];
const ENTER: &str = "<Enter>";
/// A model takes a shape's far edge for part of it.
const PIXEL_SLACK: u8 = 2;

/// Freezes the first usable check that `ask` gives. Else returns why there is none.
pub(crate) fn write(
    bench: &mut Workbench,
    earlier_goals: &[String],
    mut ask: impl FnMut(Request<'_>) -> Result<Reply>,
) -> Result<Option<String>> {
    let (goal, mut schema) = (bench.spec.goal.clone(), schema(&bench.config));
    let (mut messages, examples) = opening(&bench.config, earlier_goals, &goal);
    let temperature = Some(TEMPERATURES[usize::from(bench.spec.ledger().asked > 0)]);
    let max_tokens = Some(REPLY_TOKENS);
    let mut problem = String::new();
    for _ in 0..ATTEMPTS {
        let json_schema = Some(&schema);
        let reply = ask(Request {
            messages: &messages,
            json_schema,
            max_tokens,
            temperature,
            no_thinking: true,
            ..Request::default()
        })?;
        // A server that does not keep to the schema would not do so the next time either.
        let Some(mut written) = written_steps(&reply.text) else { return Ok(Some("the reply held no steps".into())) };
        fit_to_named_input(&reply.text, &mut written, &goal);
        if written.is_empty() && proof::quotations(&goal).is_empty() {
            return Ok(Some("the model found nothing in the goal that can be checked".into()));
        }
        if let Some(kind) = untested_input(&reply.text, &written).filter(|_| !bench.config.freeze_sources) {
            problem = format!("the kernel must read input, and the steps expect no answer to `{kind}`");
            // A small model would repeat itself whatever it was told, so the grammar leaves it no choice.
            let is_answer = |name: &str| {
                name.starts_with("expect_") && name != "expect_no_text" && check::is_possible(name, &bench.config)
            };
            let pair = [step_schema(|name| name == kind), step_schema(is_answer)];
            schema["properties"]["steps"] = json!({"type": "array", "prefixItems": pair, "minItems": 2, "maxItems": 2});
            continue;
        }
        let steps = tools::read_steps(written).and_then(|steps| tied_to_goal(steps, &goal, &examples));
        match steps.and_then(|steps| bench.freeze(steps)) {
            Ok(()) => return Ok(None),
            Err(error) => problem = error.downcast::<Refusal>()?.0,
        }
        let again = format!("That is no use: {problem}. Write the steps again.\n\n{}", prompts::goal(&goal));
        messages.extend([said(reply.text), Message::User { text: again }]);
    }
    Ok(Some(problem))
}

/// With frozen sources the input is the model's play, and the check says only where it must lead.
fn schema(config: &Config) -> Value {
    let offers =
        |kind: &str| check::is_possible(kind, config) && !(config.freeze_sources && INPUT_STEPS.contains(&kind));
    let steps = json!({"type": "array", "items": step_schema(offers), "maxItems": MAX_STEPS});
    let inputs: Vec<_> = ["none"].into_iter().chain(INPUTS.map(|(input, _)| input)).collect();
    let properties = json!({
        "input": {"type": "string", "enum": inputs},
        "output": {"type": "string", "enum": ["text", "pixels", "serial", "packets"]},
        "steps": steps,
    });
    json!({"type": "object", "properties": properties, "required": ["input", "output", "steps"], "additionalProperties": false})
}

/// A model names its input rightly more often than it gives it: it ends a single key with Enter and a line without,
/// and sends the text that the serial port should give.
fn fit_to_named_input(reply: &str, steps: &mut [Map<String, Value>], goal: &str) {
    let input = first_json(reply).map(|mut reply| reply["input"].take()).unwrap_or_default();
    if input == "none" {
        for step in steps.iter_mut() {
            step.remove("serial").map(|text| step.insert("expect_serial".into(), text));
        }
    }
    let Some(Value::String(keys)) = steps.iter_mut().rev().find_map(|step| step.get_mut("keys")) else { return };
    let names_enter = goal.split(|c: char| !c.is_alphabetic()).any(|word| word.eq_ignore_ascii_case("enter"));
    match keys.strip_suffix(ENTER).filter(|before| !before.is_empty() && !before.contains(ENTER)) {
        Some(before) if input == "keys" && !names_enter => keys.truncate(before.len()),
        _ if input == "line" && !keys.contains(ENTER) && !keys.contains('\n') => keys.push_str(ENTER),
        _ => {}
    }
}

/// The kind of step that the reply's own `input` calls for, if no expectation follows one.
fn untested_input(reply: &str, steps: &[Map<String, Value>]) -> Option<&'static str> {
    let input = first_json(reply)?["input"].take();
    let (_, kind) = INPUTS.into_iter().find(|(name, _)| input == *name)?;
    let mut names = steps.iter().flat_map(Map::keys).skip_while(|name| INPUTS.iter().all(|(_, gives)| name != gives));
    (!names.any(|name| name.starts_with("expect_"))).then_some(kind)
}

fn first_json(reply: &str) -> Option<Value> {
    serde_json::Deserializer::from_str(&reply[reply.find(['{', '['])?..]).into_iter().next()?.ok()
}

/// The messages, and the texts that the examples expect. In the prompt's file, a line `Goal: …` and the next are a turn.
fn opening(config: &Config, earlier_goals: &[String], goal: &str) -> (Vec<Message>, Vec<String>) {
    let (method, examples) = include_str!("../../prompts/check.md").split_once("\n\n").unwrap_or_default();
    let mut messages = vec![Message::System { text: prompts::paragraphs([method, &prompts::settings(config)]) }];
    let mut texts = Vec::new();
    for (goal, reply) in examples.split("\n\n").filter_map(|example| example.trim().split_once('\n')) {
        messages.extend([Message::User { text: goal.into() }, said(reply.into())]);
        let mut steps = tools::read_steps(written_steps(reply).unwrap_or_default()).unwrap_or_default();
        texts.extend(steps.iter_mut().filter_map(expected_text).map(std::mem::take));
    }
    messages.push(Message::User {
        text: prompts::paragraphs([prompts::earlier_goals(earlier_goals), prompts::goal(goal)]),
    });
    (messages, texts)
}

fn said(text: String) -> Message {
    Message::Assistant { text, reasoning: String::new(), calls: Vec::new() }
}

/// Also takes the arguments of `finish`, which a server without a grammar lets a model fall into.
fn written_steps(reply: &str) -> Option<Vec<Map<String, Value>>> {
    let value = first_json(reply)?;
    let steps = match (&value, &value["steps"], &value["expect"]) {
        (Value::Array(steps), ..) | (_, Value::Array(steps), _) => steps.clone(),
        (.., Value::Array(texts)) => {
            let keys = value.get("keys").map(|keys| json!({ "keys": keys }));
            keys.into_iter().chain(texts.iter().map(|text| json!({ "expect_text": text }))).collect()
        }
        _ => return None,
    };
    steps.into_iter().map(|step| serde_json::from_value(step).ok()).collect()
}

fn expected_text(step: &mut Step) -> Option<&mut String> {
    match step {
        Step::ExpectText(text) | Step::ExpectSerial(text) => Some(text),
        Step::ExpectStyled(styled) => Some(&mut styled.text),
        _ => None,
    }
}

/// Gives each text the goal's spelling, and refuses one that only repeats the goal or an example.
fn tied_to_goal(written: Vec<Step>, goal: &str, examples: &[String]) -> Result<Vec<Step>> {
    let quoted = proof::quotations(goal);
    let mut steps: Vec<Step> = Vec::new();
    for step in written.into_iter().flat_map(|step| line_by_line(step, goal)) {
        let mut step = without_made_up_style(step, goal);
        if let Step::ExpectPixel { within, .. } = &mut step {
            *within = Some(PIXEL_SLACK);
        }
        let follows_input = steps.iter().any(Step::moves_the_guest_on);
        if let Some(text) = expected_text(&mut step) {
            let spelt = spelling::as_in_goal(text, goal, follows_input);
            let is_copy = examples.iter().any(|example| text.eq_ignore_ascii_case(example))
                && !goal.contains(&spelt)
                && !quoted.iter().any(|form| form.is_in(&spelt));
            if is_copy || spelling::repeats(&spelt, goal) {
                refuse!("{text:?} is not what the kernel must show");
            }
            *text = spelt;
        }
        let form = quoted.iter().find(|form| form.fixed_parts.len() > 1 && step == Step::ExpectText(form.text.clone()));
        match form {
            Some(form) => steps.extend(filled_in(form)),
            None if step.is_expectation() && steps.last() == Some(&step) => {}
            None => steps.push(step),
        }
    }
    if is_met_by_echo(&steps) {
        refuse!("the answer is part of what is typed, so a kernel that only echoes keys would pass it");
    }
    Ok(with_guard(steps, &quoted))
}

/// Whether all that must follow the keys is among them. To want all of them back is to test an echo, which is fair.
fn is_met_by_echo(steps: &[Step]) -> bool {
    let (mut typed, mut answers) = (String::new(), Vec::new());
    for step in steps.iter().skip_while(|step| !matches!(step, Step::Keys(_))) {
        match step {
            Step::Keys(text) => typed += &keys::without_names(text),
            Step::ExpectText(text) if typed.contains(text) => answers.push(text.as_str()),
            step if step.is_expectation() => return false,
            _ => {}
        }
    }
    let is_unwanted = |key: char| !key.is_whitespace() && answers.iter().all(|answer| !answer.contains(key));
    !answers.is_empty() && typed.contains(is_unwanted)
}

/// A model that may type `<Enter>` also writes it for a line break on the screen.
fn line_by_line(step: Step, goal: &str) -> Vec<Step> {
    match step {
        Step::ExpectText(text) if text.contains(ENTER) && !goal.contains(ENTER) => {
            let lines = text.split(ENTER).map(str::trim).filter(|line| !line.is_empty());
            lines.map(|line| Step::ExpectText(line.into())).collect()
        }
        step => vec![step],
    }
}

/// The schema lets a small model ask for a style that the goal does not, and it then picks a shade of grey or a corner.
/// Such a wish stays only if the goal spells it. Any other colour may be a translation.
fn without_made_up_style(step: Step, goal: &str) -> Step {
    let Step::ExpectStyled(mut styled) = step else { return step };
    let goal = goal.to_lowercase();
    for color in [&mut styled.color, &mut styled.background] {
        let name = serde_json::to_string(color).unwrap_or_default().trim_matches('"').to_lowercase();
        color.take_if(|_| {
            ["black", "white", "gray", "grey"].iter().any(|shade| name.ends_with(shade)) && !goal.contains(&name)
        });
    }
    for place in [&mut styled.row, &mut styled.column] {
        place.take_if(|_| !goal.contains(|c: char| c.is_ascii_digit()));
    }
    let is_plain = styled.color.is_none() && styled.background.is_none() && styled.row.or(styled.column).is_none();
    if is_plain { Step::ExpectText(styled.text) } else { Step::ExpectStyled(styled) }
}

/// A right kernel shows a value where `score: N` has its N.
fn filled_in(form: &Quotation) -> [Step; 2] {
    let parts: Vec<_> = form.fixed_parts.iter().map(|part| regex::escape(part)).collect();
    [Step::ExpectRegex(parts.join(r"\S.*")), Step::ExpectNoText(form.text.clone())]
}

/// The answer to input must not be there before it, or a kernel could read the input and ignore it.
fn with_guard(mut steps: Vec<Step>, quoted: &[Quotation]) -> Vec<Step> {
    let Some(input) = steps.iter().position(|step| !step.is_expectation() && !matches!(step, Step::WaitMs(_))) else {
        return steps;
    };
    let mut before = steps[..input].to_vec();
    let shown_before: Vec<_> = before.iter_mut().filter_map(expected_text).collect();
    let answers = steps[input..].iter().filter_map(|step| match step {
        // A lone character may be part of any greeting.
        Step::ExpectText(text)
            if text.chars().count() > 1 && !shown_before.iter().any(|shown| shown.contains(text)) =>
        {
            Some(text)
        }
        _ => None,
    });
    // What the goal quotes may be a prompt, and what it does not was worked out from the input.
    let answer = answers.max_by_key(|text| quoted.iter().all(|quotation| !quotation.text.contains(*text)));
    let guard = answer.map(|text| Step::ExpectNoText(text.clone())).filter(|guard| !steps[..input].contains(guard));
    steps.splice(input..input, guard);
    steps
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn read(reply: &str, goal: &str) -> Result<String> {
        let steps = tools::read_steps(written_steps(reply).unwrap_or_default())?;
        let steps = tied_to_goal(steps, goal, &opening(&Config::default(), &[], goal).1)?;
        Ok(steps.iter().map(Step::to_string).collect::<Vec<_>>().join("; "))
    }

    #[test]
    fn an_echo_of_the_goal_or_an_example_is_refused() {
        for text in ["Draw a box", "Welcome aboard"] {
            assert!(read(&json!({ "expect": [text] }).to_string(), "draw a box").is_err(), "{text}");
        }
    }

    #[test]
    fn input_is_given_as_the_reply_names_it() {
        for (input, goal, written, fitted) in [
            ("keys", "react to q", json!({"keys": "q<Enter>"}), json!({"keys": "q"})),
            ("keys", "react to q and Enter", json!({"keys": "q<Enter>"}), json!({"keys": "q<Enter>"})),
            ("keys", "react to return", json!({"keys": "<Enter>"}), json!({"keys": "<Enter>"})),
            ("line", "read a word", json!({"keys": "qz"}), json!({"keys": "qz<Enter>"})),
            ("line", "read a word", json!({"keys": "qz<Enter>"}), json!({"keys": "qz<Enter>"})),
            ("none", "send qz", json!({"serial": "qz"}), json!({"expect_serial": "qz"})),
            ("serial", "read qz", json!({"serial": "qz"}), json!({"serial": "qz"})),
        ] {
            let reply = json!({"input": input, "steps": [written]}).to_string();
            let mut steps = written_steps(&reply).unwrap();
            fit_to_named_input(&reply, &mut steps, goal);
            assert_eq!(json!(steps), json!([fitted]), "{goal}");
        }
    }

    #[test]
    fn the_name_of_a_key_is_expected_on_the_screen_only_if_the_goal_has_it() {
        let reply = r#"[{"expect_text": "2<Enter>4<Enter>"}]"#;
        assert_eq!(read(reply, "list even numbers").unwrap(), r#"expect_text "2"; expect_text "4""#);
        assert_eq!(
            read(r#"[{"expect_text": "hit <Enter>"}]"#, "say `hit <Enter>`").unwrap(),
            r#"expect_text "hit <Enter>""#
        );
    }

    #[test]
    fn an_answer_that_an_echo_would_give_is_refused_unless_it_is_the_echo() {
        for (keys, answers, is_refused) in [
            ("qQ", &["Q"][..], true),
            ("3 9<Enter>", &["9"], true),
            ("3 9<Enter>", &["9", "max"], false),
            ("qz<Enter>", &["qz"], false),
            ("q z", &["q", "z"], false),
            ("q<Up>", &["Up"], false),
            ("1 < 7 > 2", &["7"], true),
        ] {
            let reply = json!({"keys": keys, "expect": answers}).to_string();
            assert_eq!(read(&reply, "react").is_err(), is_refused, "{reply}");
        }
    }

    #[test]
    fn a_name_for_a_value_is_not_demanded_as_it_stands() {
        assert_eq!(
            read(r#"Sure: {"steps": [{"expect_text": "Free: N"}]}"#, "print `free: N`").unwrap(),
            r#"expect_regex "free: \\S.*"; expect_no_text "free: N""#
        );
    }

    #[test]
    fn the_answer_to_input_must_not_show_before_it_but_a_prompt_may() {
        assert_eq!(
            read(r#"[{"keys": "xy"}, {"expect_text": "yx"}, {"expect_text": "go"}]"#, "say `go`, reverse keys")
                .unwrap(),
            r#"expect_no_text "yx"; keys "xy"; expect_text "yx"; expect_text "go""#
        );
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn any_reply_gives_steps_or_a_refusal(
            goal in "([abAİé1]{1,2}|[ \"'`“”!.,]|a: N){0,14}",
            text in "([abAİé1]{1,2}|[ \"!.]|a: N){0,6}",
            cut in 0_usize..80,
        ) {
            let reply: String = json!({"keys": "a", "expect": [text]}).to_string().chars().take(cut).collect();
            prop_assert!(read(&reply, &goal).map_or_else(|error| error.is::<Refusal>(), |steps| !steps.contains("\"\"")  || text.contains('"') || goal.contains('"')));
        }
    }
}
