//! Guided mode's claim: what the screen must show, perhaps after some keys.

mod colors;
mod grounding;
mod placeholders;

use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use grounding::{ground, lower_words, without_quotations};

const MAX_TEXTS: usize = 12;
/// One row of the screen.
const MAX_CHARACTERS: usize = 80;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Claim {
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(super) keys: String,
    pub(super) texts: Vec<String>,
}

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("the pattern is a constant")
}

/// Whether the goal's text may depend on what is typed.
pub(super) fn is_about_keys(goal: &str) -> bool {
    static WORDS: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"(?i)\b(keyboard|keys?|key ?press(es)?|typed|typing|(I|you|user) (types?|press(es)?))\b")
    });
    WORDS.is_match(&without_quotations(goal))
}

/// Whether the goal leaves the text screen, after which no text can be read.
pub(super) fn is_about_graphics(goal: &str) -> bool {
    static WORDS: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i)\b((in|to) (\S+ )?graphics|pixels|mode 13h)\b"));
    WORDS.is_match(&without_quotations(goal))
}

impl Claim {
    /// `keys` is offered only where it is of use: a small model fills in whatever it is given.
    pub(super) fn schema(goal: &str) -> Value {
        let keys = is_about_keys(goal).then(|| ("keys", json!({ "type": "string" })));
        let texts = ("expect", json!({ "type": "array", "items": { "type": "string" }, "maxItems": MAX_TEXTS }));
        let properties: serde_json::Map<_, _> =
            keys.into_iter().chain([texts]).map(|(name, schema)| (name.to_owned(), schema)).collect();
        let required: Vec<_> = properties.keys().collect();
        json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false })
    }

    /// The claim of a reply, grounded in the goal. `None` if it holds none, or only repeats the goal or the example.
    pub(super) fn read(reply: &str, goal: &str, example: &Self) -> Option<Self> {
        let object: Value = serde_json::Deserializer::from_str(&reply[reply.find('{')?..]).into_iter().next()?.ok()?;
        let keys = object["keys"].as_str().filter(|_| is_about_keys(goal)).unwrap_or_default();
        crate::keys::parse(keys).ok()?;
        let items = match object.get("expect")? {
            Value::Array(items) => items.as_slice(),
            one => std::slice::from_ref(one),
        };
        let items =
            items.iter().filter_map(|item| item.as_str().map(str::to_owned).or(item.as_i64().map(|n| n.to_string())));
        let mut claim = Self { keys: keys.to_owned(), texts: Vec::new() };
        for item in items {
            for line in item.lines().map(str::trim).filter(|line| !line.is_empty()) {
                let grounded = ground(line, goal);
                let is_echo = lower_words(goal).len() > 1 && lower_words(&grounded) == lower_words(goal);
                let is_copy = example.texts.iter().any(|text| line.eq_ignore_ascii_case(text));
                if is_echo || (is_copy && !goal.contains(&grounded)) {
                    return None;
                }
                claim.add(line, &grounded, goal);
            }
        }
        Some(claim)
    }

    fn add(&mut self, line: &str, grounded: &str, goal: &str) {
        let form = placeholders::fixed_parts(grounded, goal);
        let has_values = form.len() > 1 && placeholders::fills(line, &form);
        // What keys lead to is the model's to work out: a phrase of the goal is then only an example.
        let follows_from_keys = !self.keys.is_empty() && lower_words(line) != lower_words(grounded);
        let parts = if has_values || follows_from_keys { placeholders::fixed_parts(line, goal) } else { form };
        for part in parts.iter().filter(|part| parts.len() == 1 || part.contains(char::is_alphanumeric)) {
            let text: String = part.trim().chars().take(MAX_CHARACTERS).collect();
            if !self.texts.contains(&text) && self.texts.len() < MAX_TEXTS {
                self.texts.push(text);
            }
        }
    }

    pub(super) fn as_reply(&self) -> String {
        let keys = if self.keys.is_empty() { String::new() } else { format!("\"keys\": {}, ", json!(self.keys)) };
        format!("{{{keys}\"expect\": [{}]}}", self.listing())
    }

    /// Ends a request for code, as a small model copies what it has read last.
    pub(super) fn after(&self, request: &str) -> String {
        match (self.listing(), &self.keys) {
            (texts, _) if texts.is_empty() => request.to_owned(),
            (texts, keys) if keys.is_empty() => format!("{request} It must show {texts}."),
            (texts, keys) => format!("{request} If the user types {}, for example, it must show {texts}.", json!(keys)),
        }
    }

    fn listing(&self) -> String {
        self.texts.iter().map(|text| json!(text).to_string()).collect::<Vec<_>>().join(", ")
    }

    /// Whether it holds only the goal's own words, and so nothing that the model may have got wrong.
    pub(super) fn is_quoted_from(&self, goal: &str) -> bool {
        !is_about_keys(goal) && self.texts.iter().all(|text| goal.contains(text))
    }

    /// What `finish` does before it looks for the texts. The last of them must come from the keys, or a kernel that
    /// ignores the keyboard would pass. A mere label may stand there from the start.
    pub(super) fn steps(&self, goal: &str) -> Vec<Value> {
        let typing = (!self.keys.is_empty()).then(|| {
            let answer = self.texts.iter().rfind(|text| !placeholders::is_label(text, goal));
            answer.map(|text| json!({ "expect_no_text": text })).into_iter().chain([json!({ "keys": self.keys })])
        });
        typing.into_iter().flatten().chain(colors::steps(&self.texts, goal)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn claim(keys: &str, texts: &[&str]) -> Claim {
        Claim { keys: keys.into(), texts: texts.iter().map(|&text| text.into()).collect() }
    }

    fn read(reply: &str, goal: &str) -> Option<Claim> {
        Claim::read(reply, goal, &claim("", &["welcome aboard"]))
    }

    #[test]
    fn an_echo_of_the_goal_or_the_example_is_no_claim() {
        for reply in [r#"{"expect": ["Draw a box"]}"#, r#"{"expect": ["Welcome aboard"]}"#, r#"{"expect": ["a"#, "box"]
        {
            assert_eq!(read(reply, "draw a box"), None, "{reply}");
        }
        assert_eq!(read("Sure: {\"expect\": []} is it", "draw a box"), Some(Claim::default()));
        assert_eq!(read(r#"{"keys": "<Nokey>", "expect": ["a"]}"#, "echo typed keys"), None);
    }

    #[test]
    fn a_placeholder_is_filled_in_or_left_out() {
        let cases = [
            ("print `free: N bytes`", claim("", &["free: N bytes"]), claim("", &["free:", "bytes"])),
            ("print `free: N bytes`", claim("", &["Free"]), claim("", &["free:", "bytes"])),
            ("print `os: NAME` for Linux", claim("", &["os: Linux"]), claim("", &["os: Linux"])),
            ("print `got: TEXT` as typed", claim("hi", &["got: TEXT"]), claim("hi", &["got:"])),
            ("for each key, print a line like `got a`", claim("b", &["got b"]), claim("b", &["got b"])),
            ("on any key print `Bye now`", claim("b", &["bye now"]), claim("b", &["Bye now"])),
            ("print `Press any key`", claim("b", &["Press any key"]), claim("", &["Press any key"])),
        ];
        for (goal, claimed, expected) in cases {
            assert_eq!(read(&claimed.as_reply(), goal), Some(expected), "{goal}");
        }
    }

    #[test]
    fn an_answer_must_not_show_before_the_keys_but_a_label_may() {
        let steps = |texts| json!(claim("a", texts).steps("count keys as `total: N`"));
        assert_eq!(steps(&["total: 1"]), json!([{"expect_no_text": "total: 1"}, {"keys": "a"}]));
        assert_eq!(steps(&["total:"]), json!([{"keys": "a"}]));
    }

    #[test]
    fn only_the_goals_own_words_say_what_it_is_about() {
        let about = |goal| (is_about_keys(goal), is_about_graphics(goal));
        assert_eq!(about("Echo what I type"), (true, false));
        assert_eq!(about("in 320x200 graphics, move a dot with the arrow keys"), (true, true));
        assert_eq!(about("show 'Press any key...' and \"12 pixels\""), (false, false));
        assert_eq!(about("print the type of the graphics card"), (false, false));
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn a_text_is_the_models_or_the_goals_and_never_blank(
            goal in "([abAİé1]{1,2}|[ \"'`“”!.,]| in red| keys |a: N){0,14}",
            keys in "a?",
            claimed in "([abAİé1]{1,2}|[ \"!.]|a: N){0,6}",
        ) {
            let claim = read(&claim(&keys, &[&claimed]).as_reply(), &goal).unwrap_or_default();
            let is_known = |text: &String| goal.contains(text) || claimed.contains(text);
            prop_assert!(claim.texts.iter().all(|text| !text.trim().is_empty() && is_known(text)));
            for step in claim.steps(&goal) {
                prop_assert!(crate::check::Step::from_json(step).is_ok());
            }
        }
    }
}
