//! Words of a goal that stand for a value, like the N of `score: N`. A right kernel never shows them.

use std::sync::LazyLock;

use regex::Regex;

use super::grounding::{quotations, without_quotations};
use super::pattern;

static CANDIDATE: LazyLock<Regex> = LazyLock::new(|| pattern(r"<[a-z ]+>|\{[a-z ]+\}|\b[A-Z]+\b"));
static USUAL_LETTERS: LazyLock<Regex> = LazyLock::new(|| pattern("^(N+|X+|Y+)$"));
const USUAL_WORDS: [&str; 5] = ["NAME", "NUMBER", "TEXT", "VALUE", "WORD"];

/// What lies before, between and after the text's placeholders: one part if it has none.
pub(super) fn fixed_parts<'a>(text: &'a str, goal: &str) -> Vec<&'a str> {
    let prose = without_quotations(goal);
    let stands_for_a_value = |before: &str, name: &str| {
        let is_explained = prose.split("where ").skip(1).any(|rest| rest.starts_with(&format!("{name} is ")));
        // Elsewhere a lone letter is more often meant as it stands: `Press X to quit`.
        let is_assigned = before.trim_end().ends_with([':', '=']);
        let is_usual = name.starts_with(['<', '{']) || USUAL_WORDS.contains(&name) || USUAL_LETTERS.is_match(name);
        is_explained || (is_assigned && is_usual && before.contains(char::is_lowercase))
    };
    let (mut parts, mut start) = (Vec::new(), 0);
    for name in CANDIDATE.find_iter(text).filter(|name| stands_for_a_value(&text[..name.start()], name.as_str())) {
        parts.push(&text[start..name.start()]);
        start = name.end();
    }
    parts.push(&text[start..]);
    parts
}

/// Whether the text is what stands beside a placeholder in one of the goal's quotations.
pub(super) fn is_label(text: &str, goal: &str) -> bool {
    let forms = quotations(goal).map(|quotation| fixed_parts(quotation.as_str(), goal));
    forms.filter(|parts| parts.len() > 1).flatten().any(|part| part.trim() == text)
}

/// Whether the text is these parts with a value in each gap.
pub(super) fn fills(text: &str, parts: &[&str]) -> bool {
    let parts: Vec<_> = parts.iter().map(|part| regex::escape(part)).collect();
    Regex::new(&format!("^{}$", parts.join(".+"))).is_ok_and(|form| form.is_match(text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_placeholder_is_explained_or_follows_a_label() {
        let cases: [(&str, &str, &[&str]); 8] = [
            ("lives: N left", "", &["lives: ", " left"]),
            ("x=X y=Y", "", &["x=", " y=", ""]),
            ("user: <your name>", "", &["user: ", ""]),
            ("up K days", ", where K is the age", &["up ", " days"]),
            ("status: OK", "", &["status: OK"]),
            ("Press X to quit", "", &["Press X to quit"]),
            ("Go on? (Y/N)", "", &["Go on? (Y/N)"]),
            ("MODE: TEXT", "", &["MODE: TEXT"]),
        ];
        for (text, rest, parts) in cases {
            assert_eq!(fixed_parts(text, &format!("show `{text}`{rest}")), parts);
        }
    }
}
