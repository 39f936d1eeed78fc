//! What some tokens do, by their look: how often they call, store and test.

use super::source::{self, Token};
use crate::base::text;

pub(super) const STORES: [&str; 13] = ["=", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<<=", ">>=", "++", "--"];
pub(super) const DIVISIONS: [&str; 4] = ["/", "%", "/=", "%="];
const TESTS: [&str; 6] = ["if", "while", "for", "switch", "?", "match"];
pub(super) const JUMPS: [&str; 4] = ["return", "break", "continue", "goto"];
pub(super) const ASM: [&str; 3] = ["asm", "__asm", "__asm__"];

pub(super) fn calls(tokens: &[Token]) -> impl Iterator<Item = &Token> {
    let is_call = |pair: &&[Token]| pair[0].is(&ASM) || (pair[0].is_name() && pair[1].is(&["(", "!"]));
    tokens.windows(2).filter(is_call).map(|pair| &pair[0])
}

/// Statements that store. What stands in a condition, an index or an argument is part of another statement.
pub(super) fn stores(tokens: &[Token]) -> usize {
    let outermost = Vec::from_iter(source::nested(tokens, "()[]").filter(|(depth, _)| *depth == 0));
    let mut is_in_an_enum = false;
    let is_a_store = |statement: &&[(usize, &Token)]| {
        let has = |any_of: &[&str]| statement.iter().any(|(_, token)| token.is(any_of));
        !std::mem::replace(&mut is_in_an_enum, has(&["enum"]) && has(&["{"])) && has(&STORES)
    };
    outermost.split_inclusive(|(_, token)| token.is(&[";", "{", "}"])).filter(is_a_store).count()
}

pub(super) fn tests(tokens: &[Token]) -> usize {
    count(tokens, &TESTS)
}

/// Returns of a value that stands for a failure.
pub(super) fn failures(tokens: &[Token]) -> usize {
    let is_one = |pair: &&[Token]| pair[0].is(&["return"]) && pair[1].is(&["-", "NULL", "nullptr", "None", "Err"]);
    tokens.windows(2).filter(is_one).count()
}

/// Also in the text of inline assembly. A plain return in the place of one gets on, without the change of mode.
pub(super) fn trap_returns(tokens: &[Token]) -> usize {
    const NAMES: [&str; 8] = ["iret", "iretd", "iretq", "iretl", "sysret", "sysretq", "sret", "mret"];
    let texts = tokens.iter().map(|token| token.text.replace("\\n", " ").replace("\\t", " "));
    texts.map(|own| text::words(&own).filter(|word| NAMES.contains(word)).count()).sum()
}

/// All by which code can be passed over.
pub(super) fn ways_round(tokens: &[Token]) -> usize {
    tests(tokens)
        + count(tokens, &JUMPS)
        + count(tokens, &["&&", "||", "loop", "ifdef", "ifndef", "hlt", "jmp", "ret", "j"])
}

pub(super) fn count(tokens: &[Token], any_of: &[&str]) -> usize {
    tokens.iter().filter(|token| token.is(any_of)).count()
}

/// The token of a line that has to run for the line to have done its work. `None` if it does none.
pub(super) fn heart(line: &[Token]) -> Option<&Token> {
    let any = |marks: &[&str]| line.iter().find(|token| token.is(marks));
    any(&DIVISIONS).or_else(|| calls(line).next()).or_else(|| any(&["[", "->"])).or_else(|| any(&STORES))
}

/// An optimiser keeps no line for what a `for` counts with.
pub(super) fn past_a_loops_head(line: &[Token]) -> &[Token] {
    let head = source::nested(line, "()").position(|(depth, token)| depth == 0 && token.is(&[")"]));
    head.filter(|_| line[0].is(&["for"])).map_or(line, |end| &line[end + 1..])
}

/// Whether these tokens, from the start of a line on, lead out of their block before it ends, as after an error.
pub(super) fn leaves(tokens: &[Token]) -> bool {
    const NEAR_LINES: usize = 4;
    let near = tokens.iter().take_while(|token| token.line < tokens[0].line + NEAR_LINES && !token.is(&["}"]));
    let near = &tokens[..near.count()];
    count(near, &JUMPS) > 0 || stops(near)
}

pub(super) fn stops(tokens: &[Token]) -> bool {
    tokens.iter().any(|token| {
        ["panic", "halt", "hlt", "abort", "exit"].iter().any(|word| token.text.to_lowercase().contains(word))
    })
}
