//! Guided mode's claim: the texts that the screen must show.
//!
//! A small model that is asked for them changes their case, embellishes them and drops half a quotation. It then
//! writes the kernel to match, and would pass. So a claim that is nearly a phrase of the goal becomes that phrase.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value, json};

use super::prompts::EXAMPLE_CLAIM;

const MAX_TEXTS: usize = 12;
/// One row of the screen.
const MAX_CHARACTERS: usize = 80;
/// Words of the goal that a claim may have skipped.
const MAX_SKIPPED: usize = 2;
const COLOR: &str = "(?:bright |light |dark )?(black|blue|green|cyan|red|magenta|brown|yellow|white)";

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("the pattern is a constant")
}

static WORD: LazyLock<Regex> = LazyLock::new(|| pattern(r"[^\s[:punct:]“”‘’]+"));
static QUOTATION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#""([^"\n]+)"|“([^”\n]+)”|`([^`\n]+)`|(?:^|[ (:])['‘](.+?)['’](?:$|[ ,.;)])"#));

pub(super) fn schema() -> Value {
    let texts = json!({ "type": "array", "items": { "type": "string" }, "maxItems": MAX_TEXTS });
    json!({ "type": "object", "properties": { "expect": texts }, "required": ["expect"], "additionalProperties": false })
}

pub(super) fn as_reply(texts: &[String]) -> String {
    let texts: Vec<_> = texts.iter().map(|text| json!(text).to_string()).collect();
    format!("{{\"expect\": [{}]}}", texts.join(", "))
}

/// The texts of a reply, grounded in the goal. `None` if it holds no claim, or only repeats the goal or the example.
pub(super) fn read(reply: &str, goal: &str) -> Option<Vec<String>> {
    let object: Value = serde_json::Deserializer::from_str(&reply[reply.find('{')?..]).into_iter().next()?.ok()?;
    let items = match object.get("expect")? {
        Value::Array(items) => items.as_slice(),
        one => std::slice::from_ref(one),
    };
    let items =
        items.iter().filter_map(|item| item.as_str().map(str::to_owned).or(item.as_i64().map(|n| n.to_string())));
    let mut texts = Vec::new();
    for item in items {
        for line in item.lines().map(str::trim).filter(|line| !line.is_empty()) {
            let text: String = ground(line, goal).chars().take(MAX_CHARACTERS).collect();
            let is_echo = words(&text).len() > 1 && lower_words(&text) == lower_words(goal);
            if is_echo || (line.eq_ignore_ascii_case(EXAMPLE_CLAIM) && !goal.contains(&text)) {
                return None;
            }
            if !texts.contains(&text) && texts.len() < MAX_TEXTS {
                texts.push(text);
            }
        }
    }
    Some(texts)
}

pub(super) fn is_quoted_from(texts: &[String], goal: &str) -> bool {
    texts.iter().all(|text| goal.contains(text))
}

fn ground(text: &str, goal: &str) -> String {
    let Some(span) = respaced_phrase(text, goal).or_else(|| nearest_phrase(text, goal)) else { return text.to_owned() };
    let rest = format!("{} {}", &goal[..span.start], &goal[span.end..]);
    let about_case = ["case", "uppercase", "lowercase", "capital", "capitals", "capitalized", "capitalised", "caps"];
    if lower_words(&rest).iter().any(|word| about_case.contains(&word.as_str())) && !goal.contains(text) {
        return text.to_owned();
    }
    let quotations = QUOTATION.captures_iter(goal).filter_map(|found| found.iter().skip(1).flatten().next());
    let mut touched = quotations.filter(|quotation| quotation.start() < span.end && span.start < quotation.end());
    if let Some(quotation) = touched.next().filter(|quotation| !quotation.as_str().trim().is_empty()) {
        return quotation.as_str().trim().to_owned();
    }
    // Marks that touch the phrase belong to it, unless they are a sentence's own.
    let is_mark = |c: char| c.is_ascii_punctuation() && !",.:;()\"'`".contains(c);
    let (start, after) = (goal[..span.start].trim_end_matches(is_mark).len(), &goal[span.end..]);
    let after = after.strip_prefix("...").unwrap_or(after).trim_start_matches(is_mark);
    let phrase = &goal[start..goal.len() - after.len()];
    if text.contains(phrase) && goal.contains(text) { text } else { phrase }.to_owned()
}

/// The stretch of the goal that has the text's letters, but divides them into other words.
/// Numbers are left alone: `1 2` is not `12`.
fn respaced_phrase(text: &str, goal: &str) -> Option<Range<usize>> {
    let (wanted, known, places) = (lower_words(text), lower_words(goal), words(goal));
    let letters = Some(wanted.concat()).filter(|letters| letters.contains(char::is_alphabetic))?;
    let lengths = wanted.len().saturating_sub(MAX_SKIPPED).max(1)..=wanted.len() + MAX_SKIPPED;
    let mut stretches = lengths.flat_map(|length| known.windows(length).enumerate());
    let (start, found) = stretches.find(|(_, stretch)| stretch.concat() == letters && **stretch != wanted)?;
    Some(places[start].start..places[start + found.len() - 1].end)
}

/// The shortest stretch of the goal that holds most of the text's words in order, if that is half of them or more.
/// A number that the goal lacks was worked out by the model, and is kept.
fn nearest_phrase(text: &str, goal: &str) -> Option<Range<usize>> {
    let (wanted, known, places) = (lower_words(text), lower_words(goal), words(goal));
    if wanted.iter().any(|word| word.contains(|c: char| c.is_ascii_digit()) && !known.contains(word)) {
        return None;
    }
    let stretches = (0..known.len()).filter(|&start| wanted.contains(&known[start])).map(|start| {
        let window = &known[start..known.len().min(start + wanted.len() + MAX_SKIPPED)];
        let (mut length, mut found) = (0, 0);
        for word in &wanted {
            if let Some(skipped) = window[length..].iter().position(|other| other == word) {
                (length, found) = (length + skipped + 1, found + 1);
            }
        }
        (found, places[start].start..places[start + length - 1].end)
    });
    let best =
        stretches.max_by_key(|(found, span)| (*found, std::cmp::Reverse(span.len()), text == &goal[span.clone()]));
    best.filter(|(found, _)| found * 2 >= wanted.len()).map(|(_, span)| span)
}

/// An `expect_styled` step for each text whose clause of the goal names its colour.
pub(super) fn colors(texts: &[String], goal: &str) -> Vec<Value> {
    static CLAUSE_END: LazyLock<Regex> = LazyLock::new(|| pattern(r"[;.]\s|\s(and|then|with|when|while|if)\s"));
    static FOREGROUND: LazyLock<Regex> =
        LazyLock::new(|| pattern(&format!(r"in {COLOR}(?:$|[ ,.])|{COLOR} (?:text|letters|on (?:a )?{COLOR})")));
    static BACKGROUND: LazyLock<Regex> = LazyLock::new(|| pattern(&format!(r" on (?:a )?{COLOR}(?:$|[ ,.])")));
    let styled = |text: &String| {
        let marked = goal.replacen(text, "\0", 1).to_lowercase();
        let clauses: Vec<_> = CLAUSE_END.split(&marked).collect();
        let clause = clauses.iter().find(|clause| clause.contains('\0') || clauses.len() == 1)?;
        let only = |pattern: &Regex| match &pattern.captures_iter(clause).collect::<Vec<_>>()[..] {
            [found] => found.iter().skip(1).flatten().next().map(|color| color.as_str()),
            _ => None,
        };
        let (color, background) = (only(&FOREGROUND), only(&BACKGROUND));
        color.or(background)?;
        Some(json!({ "expect_styled": { "text": text, "color": color, "background": background } }))
    };
    texts.iter().filter_map(styled).collect()
}

fn words(text: &str) -> Vec<Range<usize>> {
    WORD.find_iter(text).map(|word| word.range()).collect()
}

fn lower_words(text: &str) -> Vec<String> {
    words(text).into_iter().map(|word| text[word].to_lowercase()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn a_claim_near_a_phrase_of_the_goal_becomes_that_phrase() {
        let cases = [
            ("print hello on VGA", "Hello", "hello"),
            ("print hello on VGA", "Hello, World!", "hello"),
            ("put DISK OK at the top", "Disk is Ok.", "DISK OK"),
            ("print Hi, you! twice", "hi you", "Hi, you!"),
            ("show \"two words.\" in red", "Two", "two words."),
            ("show 'it's late' now", "It's", "it's late"),
            ("write NimbusOS v3.0 here", "nimbus os v3.0", "NimbusOS v3.0"),
            ("say good night now", "Goodnight", "good night"),
            ("Print the word print", "print", "print"),
            ("show the prompt (y/n)", "(y/n)", "(y/n)"),
            ("print ada in upper case", "ADA", "ADA"),
            ("print the sum of 2 and 3", "sum 5", "sum 5"),
            ("print the first three letters", "abc", "abc"),
        ];
        for (goal, claimed, grounded) in cases {
            assert_eq!(read(&as_reply(&[claimed.into()]), goal).unwrap(), [grounded], "{goal}");
        }
    }

    #[test]
    fn an_echo_of_the_goal_or_the_example_is_no_claim() {
        for reply in [r#"{"expect": ["Draw a box"]}"#, r#"{"expect": ["Welcome aboard"]}"#, r#"{"expect": ["a"#, "box"]
        {
            assert_eq!(read(reply, "draw a box"), None, "{reply}");
        }
        assert_eq!(read("Sure: {\"expect\": []} is it", "draw a box"), Some(Vec::new()));
    }

    #[test]
    fn a_colour_binds_only_the_text_of_its_own_clause() {
        let cases = [
            ("print OK in green", "OK", json!(["green", null])),
            ("print OK in white on a blue background", "OK", json!(["white", "blue"])),
            ("in bright red, print 6 times 7", "42", json!(["red", null])),
            ("print A in red and B in blue", "B", json!(["blue", null])),
            ("print OK and draw a line in red", "OK", json!([null, null])),
            ("print dressed in red", "dressed in red", json!([null, null])),
        ];
        for (goal, text, expected) in cases {
            let style = &json!(colors(&[text.into()], goal))[0]["expect_styled"];
            assert_eq!(json!([style["color"], style["background"]]), expected, "{goal}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn a_text_is_the_models_or_the_goals_and_never_blank(
            goal in "([abAİé1]{1,2}|[ \"'`“”!.,]| in red){0,14}",
            claimed in "([abAİé1]{1,2}|[ \"!.]){0,6}",
        ) {
            let texts = read(&as_reply(std::slice::from_ref(&claimed)), &goal).unwrap_or_default();
            prop_assert!(texts.iter().all(|text| !text.trim().is_empty() && (goal.contains(text) || claimed.contains(text))));
            for step in colors(&texts, &goal) {
                prop_assert!(crate::verify::Step::from_json(step).is_ok());
            }
        }
    }
}
