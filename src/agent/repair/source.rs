//! A source file as tokens and top-level items. It reads C, C++, Rust and assembly alike, also where they do not parse.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use crate::project::Language;

const TOKEN: &str = r#"(?s:/\*.*?\*/)|//.*|"(?:\\.|[^"\\\n])*"|'(?:\\[^'\n]+|\\'|[^'\\\n])'|[A-Za-z0-9_]+|<<=|>>=|->|\+\+|--|&&|\|\||<<|>>|::|[-+*/%&|^<>=!]=|\S"#;
const KEYWORDS: &str = "if else while for do switch case default return break continue goto sizeof struct union enum \
    typedef static extern const volatile __volatile__ inline void char short int long unsigned signed bool define \
    include __attribute__ fn let mut pub loop match as true false NULL unsafe";
/// Their braces hold items, and are none.
const WRAPPERS: [&str; 5] = ["namespace", "impl", "mod", "trait", "extern"];

static CODE: LazyLock<Regex> = LazyLock::new(|| Regex::new(TOKEN).expect("the pattern is a constant"));
static ASSEMBLY: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(&format!(r"(?m:#[ \t].*|;.*)|{TOKEN}")).expect("the pattern is a constant"));

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Token {
    pub(super) text: String,
    /// From 0, as all lines are here.
    pub(super) line: usize,
    pub(super) offset: usize,
}

/// A function, a declaration, a directive, or the code from one label of assembly to the next.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Item {
    /// What it declares.
    pub(super) names: Vec<String>,
    pub(super) lines: Range<usize>,
    pub(super) is_function: bool,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Source {
    pub(super) text: String,
    pub(super) lines: Vec<String>,
    pub(super) tokens: Vec<Token>,
    pub(super) items: Vec<Item>,
    pub(super) is_assembly: bool,
}

impl Token {
    pub(super) fn is(&self, any_of: &[&str]) -> bool {
        any_of.contains(&self.text.as_str())
    }

    /// An identifier that is neither a keyword nor a standard type.
    pub(super) fn is_name(&self) -> bool {
        self.text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
            && !self.text.ends_with("_t")
            && !KEYWORDS.split(' ').any(|keyword| keyword == self.text)
    }

    pub(super) fn is_type(&self) -> bool {
        self.text.ends_with("_t") || self.is(&["char", "short", "int", "long", "unsigned"])
    }

    pub(super) fn is_text(&self) -> bool {
        self.text.starts_with('"')
    }

    /// Where it lies in its text.
    pub(super) fn extent(&self) -> Range<usize> {
        self.offset..self.offset + self.text.len()
    }

    /// What stands between the quotes of a string or a character.
    pub(super) fn quoted(&self) -> Option<&str> {
        ['"', '\''].into_iter().find_map(|quote| self.text.strip_prefix(quote)?.strip_suffix(quote))
    }

    pub(super) fn number(&self) -> Option<u64> {
        number(&self.text)
    }
}

pub(super) fn number(text: &str) -> Option<u64> {
    let digits = text.trim_end_matches(['u', 'U', 'l', 'L']).to_lowercase();
    digits.strip_prefix("0x").map_or_else(|| digits.parse().ok(), |hex| u64::from_str_radix(hex, 16).ok())
}

impl Source {
    pub(super) fn new(name: &str, text: &str) -> Self {
        let is_assembly = Language::of(name).is_some_and(Language::is_assembly) || name.ends_with(".nasm");
        let tokens = tokens(text, is_assembly);
        let lines: Vec<String> = text.lines().map(str::to_owned).collect();
        let items = if is_assembly { labelled(&tokens) } else { braced(&tokens, &lines) };
        Self { text: text.into(), lines, tokens, items, is_assembly }
    }

    pub(super) fn tokens_in(&self, lines: Range<usize>) -> &[Token] {
        let [start, end] = [lines.start, lines.end].map(|line| self.tokens.partition_point(|token| token.line < line));
        &self.tokens[start..end.max(start)]
    }

    pub(super) fn tokens_at(&self, line: usize) -> &[Token] {
        self.tokens_in(line..line + 1)
    }

    /// More than braces, comments and space.
    pub(super) fn says_something(&self, line: usize) -> bool {
        self.tokens_at(line).iter().any(|token| !token.is(&["{", "}"]))
    }

    pub(super) fn item_at(&self, line: usize) -> Option<&Item> {
        self.items
            .get(self.items.partition_point(|item| item.lines.end <= line))
            .filter(|item| item.lines.start <= line)
    }

    pub(super) fn function_at(&self, line: usize) -> Option<&Item> {
        self.item_at(line).filter(|item| item.is_function)
    }

    /// Whether a statement can be added before this line, and would run. Under a bare `if` it would push another out.
    pub(super) fn has_room_before(&self, line: usize) -> bool {
        let Some(last) = self.tokens_in(0..line).last() else { return false };
        let is_inside = self.function_at(last.line).is_some_and(|function| line < function.lines.end);
        let is_past_an_exit = self.tokens_at(last.line)[0].is(&["return", "ret", "iret"]);
        is_inside && !is_past_an_exit && (self.is_assembly || last.is(&[";", "{", "}"]))
    }

    /// After the last `#include` or `#pragma once` that comes before this line.
    pub(super) fn line_for_an_include(&self, user: usize) -> usize {
        self.lines[..user]
            .iter()
            .rposition(|line| ["#include", "#pragma once"].iter().any(|start| line.starts_with(start)))
            .map_or(0, |line| line + 1)
    }

    /// As `int f(void);` is.
    pub(super) fn is_prototype(&self, item: &Item) -> bool {
        let tokens = self.tokens_in(item.lines.clone());
        let is_called = |pair: &[Token]| item.names.contains(&pair[0].text) && pair[1].is(&["("]) && pair[0].is_name();
        !item.is_function && tokens.first().is_some_and(|first| !first.is(&["#"])) && tokens.windows(2).any(is_called)
    }

    /// Where some lines lie in the text, with their line ends.
    pub(super) fn span(&self, lines: Range<usize>) -> Range<usize> {
        let start_of = |line| self.text.split_inclusive('\n').take(line).map(str::len).sum();
        start_of(lines.start)..start_of(lines.end)
    }
}

pub(super) fn tokens(text: &str, is_assembly: bool) -> Vec<Token> {
    let (mut line, mut counted, mut tokens) = (0, 0, Vec::new());
    for found in if is_assembly { &ASSEMBLY } else { &CODE }.find_iter(text) {
        line += text[counted..found.start()].matches('\n').count();
        counted = found.start();
        let comments: &[&str] = if is_assembly { &["/*", "//", "# ", "#\t", ";"] } else { &["/*", "//"] };
        if !comments.iter().any(|start| found.as_str().starts_with(start)) {
            tokens.push(Token { text: found.as_str().into(), line, offset: found.start() });
        }
    }
    tokens
}

/// The tokens that `one` has more often than `other`.
pub(super) fn surplus<'a>(one: &'a [Token], other: &[Token]) -> Vec<&'a Token> {
    let mut left = BTreeMap::<&str, usize>::new();
    other.iter().for_each(|token| *left.entry(&token.text).or_default() += 1);
    let is_matched = |token: &Token, left: &mut BTreeMap<&str, usize>| {
        left.get_mut(token.text.as_str()).filter(|count| **count > 0).map(|count| *count -= 1).is_some()
    };
    one.iter().filter(|token| !is_matched(token, &mut left)).collect()
}

/// Each token with the number of brackets that are open round it.
pub(super) fn nested<'a>(tokens: &'a [Token], brackets: &'a str) -> impl Iterator<Item = (usize, &'a Token)> {
    let mut depth = 0_usize;
    tokens.iter().map(move |token| {
        let bracket = brackets.find(&token.text).filter(|_| token.text.len() == 1);
        depth = depth.saturating_sub(usize::from(bracket.is_some_and(|index| index % 2 == 1)));
        let outside = depth;
        depth += usize::from(bracket.is_some_and(|index| index % 2 == 0));
        (outside, token)
    })
}

fn labelled(tokens: &[Token]) -> Vec<Item> {
    let mut items: Vec<Item> = Vec::new();
    for line in tokens.chunk_by(|one, other| one.line == other.line) {
        let label = matches!(line, [name, colon, ..] if name.is_name() && colon.is(&[":"])).then(|| &line[0].text);
        match items.last_mut().filter(|_| label.is_none()) {
            Some(item) => item.lines.end = line[0].line + 1,
            None => items.push(Item {
                names: Vec::from_iter(label.cloned()),
                lines: line[0].line..line[0].line + 1,
                is_function: label.is_some(),
            }),
        }
    }
    items
}

fn braced(mut tokens: &[Token], lines: &[String]) -> Vec<Item> {
    let mut items = Vec::new();
    while let Some(first) = tokens.first() {
        let (length, names, is_function) = if first.is(&["#"]) { directive(tokens, lines) } else { definition(tokens) };
        items.push(Item { names, lines: first.line..tokens[length - 1].line + 1, is_function });
        tokens = &tokens[length..];
    }
    items
}

/// These two return the item's length in tokens, its names, and whether it is a function.
fn directive(tokens: &[Token], lines: &[String]) -> (usize, Vec<String>, bool) {
    let goes_on = |line: &usize| lines.get(*line).is_some_and(|line| line.ends_with('\\'));
    let last = tokens[0].line + (tokens[0].line..).take_while(goes_on).count();
    let own = &tokens[..tokens.partition_point(|token| token.line <= last)];
    let name = own.get(2).filter(|_| own[1].is(&["define"]));
    (own.len(), Vec::from_iter(name.map(|name| name.text.clone())), false)
}

fn definition(tokens: &[Token]) -> (usize, Vec<String>, bool) {
    let (mut names, mut is_function, mut is_value) = (Vec::new(), false, false);
    for (index, (depth, token)) in nested(tokens, "()[]{}").enumerate() {
        let (head, is_before) = (&tokens[..index], |marks| tokens.get(index + 1).is_some_and(|next| next.is(marks)));
        let is_member = depth == 1 && head.iter().take(2).any(|token| token.is(&["enum"]));
        let is_open = (depth == 0 || is_member)
            && !is_value
            && !is_function
            && !head.iter().rev().take(2).any(|token| token.is(&["->"]));
        let is_word = token.is_name() || token.text.ends_with("_t");
        if is_open && is_word && is_before(&["=", ";", ",", "[", "(", "{", "}", ":", "__attribute__"]) {
            names.push(token.text.clone());
        }
        match token.text.as_str() {
            _ if depth > 0 => {}
            "=" | "," => is_value = token.is(&["="]),
            "{" if !is_value => {
                let has = |words: &[&str]| head.iter().any(|token| token.is(words));
                is_function = has(&["fn"]) || head.last().is_some_and(|last| last.is(&[")", "const", "noexcept"]));
                if !is_function && has(&WRAPPERS) && !has(&["struct", "union", "enum"]) {
                    return (index + 1, Vec::new(), false);
                }
            }
            "}" if is_function || index == 0 => return (index + 1, names, is_function),
            ";" => return (index + 1, names, false),
            _ => {}
        }
    }
    (tokens.len(), names, is_function)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn outline(name: &str, text: &str) -> Vec<String> {
        let shown = |item: &Item| {
            format!("{}{} {:?}", item.names.join(","), ["", "()"][usize::from(item.is_function)], item.lines)
        };
        Source::new(name, text).items.iter().map(shown).collect()
    }

    #[test]
    fn items_are_found_in_c_rust_and_assembly() {
        let c = "#define N \\\n 4\nstruct p {\n int x; /* } */\n} __attribute__((packed));\nint a[N] = { 1 }, b;\n\
                 enum { ON, OFF };\nint\nf(int x)\n{\n return '}';\n}\n";
        assert_eq!(outline("k.c", c), ["N 0..2", "p 2..5", "a,b 5..6", "ON,OFF 6..7", "f() 7..12"]);
        let rust = "impl A {\n fn f<T>(&self) {}\n pub fn g(x: &'static str) -> u8 {\n 1\n }\n}\n";
        assert_eq!(outline("k.rs", rust)[2], "g() 2..5");
        assert_eq!(
            outline("k.S", ".text\nstart: # go: now\n1: hlt\nend:\n ret\n"),
            [" 0..1", "start() 1..3", "end() 3..5"]
        );
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn every_token_of_any_text_lies_in_an_item(text in "([a#;:=é(){}'\"\\\\ \n]|/\\*|\\*/|define|enum|fn){0,40}", is_c: bool) {
            let source = Source::new(if is_c { "k.c" } else { "k.s" }, &text);
            for token in &source.tokens {
                prop_assert!(source.item_at(token.line).is_some() && source.lines[token.line].contains(&token.text));
            }
            prop_assert_eq!(source.span(0..source.lines.len()), 0..text.len());
        }
    }
}
