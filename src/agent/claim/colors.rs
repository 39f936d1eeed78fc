//! The colours that a goal gives to the claimed texts.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value, json};

use super::pattern;

const COLOR: &str = "(?:bright |light |dark )?(black|blue|green|cyan|red|magenta|brown|yellow|white)";

/// An `expect_styled` step for each text whose clause of the goal names its colour.
pub(super) fn steps(texts: &[String], goal: &str) -> Vec<Value> {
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

#[cfg(test)]
mod tests {
    use super::*;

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
            let style = &json!(steps(&[text.into()], goal))[0]["expect_styled"];
            assert_eq!(json!([style["color"], style["background"]]), expected, "{goal}");
        }
    }
}
