//! Ties a claimed text to the goal.
//!
//! A small model changes a text's case, embellishes it and drops half a quotation. It then writes the kernel to match,
//! and would pass. So a text that is nearly a phrase of the goal becomes that phrase.

use std::ops::Range;
use std::sync::LazyLock;

use regex::{Match, Regex};

use super::pattern;

/// Words of the goal that a claim may have skipped.
const MAX_SKIPPED: usize = 2;

static WORD: LazyLock<Regex> = LazyLock::new(|| pattern(r"[^\s[:punct:]“”‘’]+"));
static QUOTATION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#""([^"\n]+)"|“([^”\n]+)”|`([^`\n]+)`|(?:^|[ (:])['‘](.+?)['’](?:$|[ ,.;)])"#));

pub(super) fn quotations(goal: &str) -> impl Iterator<Item = Match<'_>> {
    QUOTATION.captures_iter(goal).filter_map(|found| found.iter().skip(1).flatten().next())
}

/// The goal's own words: what it quotes is only to be shown.
pub(super) fn without_quotations(goal: &str) -> String {
    QUOTATION.replace_all(goal, " … ").into_owned()
}

pub(super) fn ground(text: &str, goal: &str) -> String {
    let Some(span) = respaced_phrase(text, goal).or_else(|| nearest_phrase(text, goal)) else { return text.to_owned() };
    let rest = format!("{} {}", &goal[..span.start], &goal[span.end..]);
    let about_case = ["case", "uppercase", "lowercase", "capital", "capitals", "capitalized", "capitalised", "caps"];
    if lower_words(&rest).iter().any(|word| about_case.contains(&word.as_str())) && !goal.contains(text) {
        return text.to_owned();
    }
    let mut touched = quotations(goal).filter(|quotation| quotation.start() < span.end && span.start < quotation.end());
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

fn words(text: &str) -> Vec<Range<usize>> {
    WORD.find_iter(text).map(|word| word.range()).collect()
}

pub(super) fn lower_words(text: &str) -> Vec<String> {
    words(text).into_iter().map(|word| text[word].to_lowercase()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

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
            assert_eq!(ground(claimed, goal), grounded, "{goal}");
        }
    }
}
