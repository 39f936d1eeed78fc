//! A token that the model would sooner have written, and the smallest changes that give it its way.

use std::ops::Range;

use super::super::code::Edit;
use super::super::source::{self, Token};
use super::super::work;
use super::belief;
use super::page::Page;
use crate::model::llm::Piece;

/// With a less likely guess than this, the model only says that it does not know.
const LEAST_LOG_PROBABILITY: f64 = -2.0;
/// The model can seldom know which statement comes next.
const NEXT_STATEMENT: f64 = 3.0;
/// Of the names that begin as the model's token does.
const MOST_NAMES: usize = 2;
const OPERATORS: [&str; 12] = ["+", "-", "*", "/", "%", "<<", ">>", "&", "|", "^", "&&", "||"];
const COMPARISONS: [&str; 6] = ["<", "<=", ">", ">=", "==", "!="];
const PREFIXES: [&str; 5] = ["!", "~", "-", "&", "*"];
const CLOSERS: [&str; 4] = [";", ",", ")", "]"];

pub(super) struct Doubt<'a> {
    pub(super) page: &'a Page<'a>,
    offset: usize,
    guess: &'a Piece,
    /// The first of the line's tokens that would differ.
    at: usize,
    /// It grows as the guess is likelier, and as the code is less so.
    pub(super) strength: f64,
}

/// What the model must write on, before a doubt can be tried.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Lack {
    /// The rest of a number or a type.
    Word,
    /// What follows an operator that the code lacks.
    Operand,
    Line,
}

/// Tokens of one kind can take each other's place.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Value,
    Type,
    Operator,
    Step,
    Test,
    Jump,
}

fn kind(token: &Token) -> Option<Kind> {
    let is_a_value = token.is_name() || token.number().is_some();
    let kinds = [
        (token.is_type(), Kind::Type),
        (is_a_value, Kind::Value),
        (token.is(&["++", "--"]), Kind::Step),
        (token.is(&work::STORES) || is_operator(token), Kind::Operator),
        (token.is(&["if", "while"]), Kind::Test),
        (token.is(&["break", "continue"]), Kind::Jump),
    ];
    kinds.into_iter().find(|(is_it, _)| *is_it).map(|(_, kind)| kind)
}

/// A comparison is no slip for a sum or a mask, though `=` may be one for a comparison.
fn may_replace(new: &Token, old: &Token) -> bool {
    kind(old).is_some() && kind(old) == kind(new) && (new.is(&COMPARISONS) == old.is(&COMPARISONS) || old.is(&["="]))
}

fn is_operator(token: &Token) -> bool {
    token.is(&OPERATORS) || token.is(&COMPARISONS)
}

/// The guesses that differ from the piece at `spot`, each with the strength of its doubt.
pub(super) fn rivals<'a>(page: &Page<'_>, spot: &Range<usize>, guesses: &'a [Piece]) -> Vec<(&'a Piece, f64)> {
    let (text, bare) = (&page.source.text, |text: &str| text.replace(char::is_whitespace, ""));
    let (piece, rest) = (&text[spot.clone()], bare(&text[spot.start..page.span.end]));
    let (agreeing, others): (Vec<_>, Vec<_>) = guesses.iter().partition(|guess| match bare(&guess.text) {
        word if word.is_empty() => guess.text == piece,
        word => rest.starts_with(&word) && word.len() >= bare(piece).len(),
    });
    let likelihood: f64 = agreeing.iter().map(|guess| guess.log_probability.exp()).sum();
    let written = likelihood.ln().max(belief::floor(guesses));
    others.into_iter().map(|guess| (guess, 2.0 * guess.log_probability - written)).collect()
}

impl<'a> Doubt<'a> {
    /// In the order of the guesses, for the piece at `spot`.
    pub(super) fn all(page: &'a Page<'a>, spot: Range<usize>, guesses: &'a [Piece]) -> Vec<Self> {
        let (piece, own) = (&page.source.text[spot.clone()], page.tokens());
        let is_code = |(guess, _): &(&Piece, f64)| match guess.text.trim() {
            "" => !guess.text.is_empty() && (!guess.text.contains(['\n', '\r']) || piece.starts_with(';')),
            word => !["//", "/*", "\"", "'", "#"].iter().any(|start| word.contains(start)),
        };
        let doubt = |(guess, strength): (&'a Piece, f64)| {
            let mut doubt = Self { page, offset: spot.start, guess, at: 0, strength };
            doubt.at = own.iter().zip(doubt.begun()).take_while(|(own, new)| own.text == new.text).count();
            (doubt.at < own.len() && guess.log_probability >= LEAST_LOG_PROBABILITY).then_some(doubt)
        };
        rivals(page, &spot, guesses).into_iter().filter(is_code).filter_map(doubt).collect()
    }

    pub(super) fn prompt(&self) -> String {
        self.page.before(self.offset) + &self.guess.text
    }

    /// The model's version of the line, if this is how it goes on.
    pub(super) fn line_with(&self, rest: &str) -> String {
        self.page.line_with(self.offset, &format!("{}{rest}", self.guess.text))
    }

    fn begun(&self) -> Vec<Token> {
        source::tokens(&self.line_with(""), self.page.source.is_assembly)
    }

    pub(super) fn has_ended_the_line(&self) -> bool {
        self.guess.text.contains('\n')
    }

    pub(super) fn begins_the_line(&self) -> bool {
        self.offset <= self.page.tokens()[0].offset && self.page.may_follow_a_gap
    }

    /// `None` if the guess alone makes a change, or the rest is not worth its cost.
    pub(super) fn lack(&self, least_strength: f64) -> Option<Lack> {
        let (page, new) = (self.page, self.begun());
        let own = &page.tokens()[self.at];
        // A small model mixes the dialects of assembly, and an added instruction may undo a fault's symptom alone.
        let may_write_a_line = !page.source.is_assembly;
        if may_write_a_line
            && self.begins_the_line()
            && (page.closes() || self.strength - NEXT_STATEMENT >= least_strength)
        {
            return Some(Lack::Line);
        }
        match &new[self.at..] {
            [new, ..] if own.is(&CLOSERS) && is_operator(new) => Some(Lack::Operand),
            [new] if own.is_type() => (new.text.starts_with("uint") && !new.is_type()).then_some(Lack::Word),
            [new] if own.number().is_some() && new.text.starts_with(|c: char| c.is_ascii_digit()) => {
                (new.text.len() != own.text.len() || new.text == "0").then_some(Lack::Word)
            }
            [new] if own.is_name() && new.is_name() && page.source.is_assembly => Some(Lack::Word),
            [new, ..] if kind(own).is_some() && kind(own) == kind(new) => None,
            _ if self.at == 0 || (page.source.function_at(page.line).is_none() && !own.is(&[";"])) => None,
            _ => (may_write_a_line && self.small_changes(&self.line_with("")).is_empty()).then_some(Lack::Line),
        }
    }

    /// Those that take one word or mark from the model's version of the line, and keep the rest as it is.
    pub(super) fn small_changes(&self, written: &str) -> Vec<Edit> {
        let (all, new) = (self.page.tokens(), source::tokens(written, self.page.source.is_assembly));
        let (own, new) = (&all[self.at..], new.get(self.at..).unwrap_or_default());
        let follows_a_value =
            all[..self.at].last().is_some_and(|last| kind(last) == Some(Kind::Value) || last.is(&[")", "]"]));
        let is_a_prefix = |token: &Token| token.is(&PREFIXES) && (!follows_a_value || self.page.source.is_assembly);
        let changed = |span: Range<usize>, text: &str| vec![self.page.respelt(&[(span, text)])];
        match (own, new) {
            ([end, rest @ ..], [] | [_])
                if end.is(&[";"])
                    && all[0].is(&["if", "for", "while"])
                    && rest.iter().chain(new).all(|token| token.is(&["{"])) =>
            {
                changed(end.extent(), "")
            }
            ([prefix, next, ..], _)
                if is_a_prefix(prefix) && new.first().is_none_or(|new| next.text.starts_with(&new.text)) =>
            {
                changed(prefix.offset..next.offset, "")
            }
            ([old, ..], [prefix, ..]) if is_a_prefix(prefix) && kind(old) == Some(Kind::Value) && self.at > 0 => {
                changed(old.offset..old.offset, &prefix.text)
            }
            ([operator, number, closer, ..], [new, ..])
                if is_operator(operator)
                    && number.number().is_some()
                    && closer.is(&CLOSERS)
                    && closer.text == new.text =>
            {
                changed(all[..self.at].last().map_or(operator.offset, |last| last.extent().end)..closer.offset, "")
            }
            ([closer, ..], [operator, rest @ ..]) if closer.is(&CLOSERS) && is_operator(operator) => {
                let operand = self.operand(rest).map(|last| &written[operator.offset..last.extent().end]);
                operand.map_or_else(Vec::new, |added| changed(closer.offset..closer.offset, &format!(" {added}")))
            }
            ([old, ..], [first, rest @ ..]) if may_replace(first, old) => {
                // A number that does a name's work is one that only this build has.
                let keeps_a_name = first.is_name() || !old.is_name();
                let words =
                    self.words(first, rest.is_empty()).into_iter().filter(|word| *word != old.text && keeps_a_name);
                words.flat_map(|word| self.with_word(word)).collect()
            }
            _ => Vec::new(),
        }
    }

    /// The last token of the operand with which these begin, if it is whole and its names are known.
    fn operand<'b>(&self, tokens: &'b [Token]) -> Option<&'b Token> {
        let start = usize::from(tokens.first()?.is(&PREFIXES));
        let is_a_suffix = |token: &Token| token.is(&["(", "[", ".", "->"]);
        let (end, _) = source::nested(tokens, "()[]").enumerate().skip(start).find(|(index, (depth, token))| {
            let may_end = kind(token) == Some(Kind::Value) || token.is(&[")", "]"]);
            *depth == 0 && may_end && !tokens.get(index + 1).is_some_and(is_a_suffix)
        })?;
        let is_known = |token: &Token| self.page.names_before(self.at).any(|(name, _)| name == token.text);
        tokens[..=end].iter().filter(|token| token.is_name()).all(is_known).then_some(&tokens[end])
    }

    /// What a token may stand for. One that ends the model's text may be only the beginning of a name.
    fn words<'b>(&'b self, token: &'b Token, may_go_on: bool) -> Vec<&'b str> {
        if !token.is_name() || self.page.source.is_assembly {
            return vec![&token.text];
        }
        let mut words = Vec::new();
        for name in self.page.names_for(self.at) {
            let fits = name == token.text || (may_go_on && name.starts_with(&token.text));
            words.extend((fits && !words.contains(&name)).then_some(name));
        }
        words.sort_by_key(|word| *word != token.text);
        words.truncate(MOST_NAMES);
        words
    }

    /// If the word comes later in the line, or so in the next one, the two may have changed places.
    fn with_word(&self, word: &str) -> Vec<Edit> {
        let (page, own) = (self.page, self.page.tokens());
        let old = &own[self.at];
        let later = (self.at..own.len()).find(|later| own[*later].text == word);
        let in_the_line = later.and_then(|later| {
            // An operator takes its operand along.
            let length = usize::from(kind(old) == Some(Kind::Operator));
            let [one, other] = [self.at, later].map(|at| Some(own[at].offset..own.get(at + length)?.extent().end));
            let (one, other, text) = (one?, other?, &page.source.text);
            let ends_in_a_value = |at: &usize| kind(&own[at + length]) == Some(Kind::Value);
            ([self.at, later].iter().all(ends_in_a_value) && one.end < other.start)
                .then(|| page.respelt(&[(one.clone(), &text[other.clone()]), (other, &text[one])]))
        });
        let wanted = own[..self.at].iter().map(|token| token.text.as_str()).chain([word]);
        let next = page.source.tokens_at(page.line + 1);
        let is_a_statement =
            |line: &[Token]| page.source.is_assembly || line.last().is_some_and(|last| last.is(&[";"]));
        let is_next = next.iter().take(self.at + 1).map(|token| token.text.as_str()).eq(wanted);
        let with_the_next = (is_next && is_a_statement(own) && is_a_statement(next)).then(|| {
            let lines = page.line..page.line + 2;
            Edit {
                file: page.file.into(),
                new: page.source.lines[lines.clone()].iter().rev().cloned().collect(),
                lines,
            }
        });
        in_the_line.into_iter().chain(with_the_next).chain([page.respelt(&[(old.extent(), word)])]).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::super::super::source::Source;
    use super::*;
    use proptest::prelude::*;

    const CODE: &str = r#"(if|int|ab|0x1|2|é|[-+*!=<;,()\[\]{} \n'"]|/\*|\*/|\r\n){0,12}"#;

    fn piece(text: &str, log_probability: f64) -> Piece {
        Piece { text: text.into(), log_probability }
    }

    /// The lines that come of one guess for the piece that `line` has between bars.
    fn changes(file: &str, line: &str, guess: &str, rest: &str) -> Vec<String> {
        let (start, end) = (line.find('|').unwrap(), line.rfind('|').unwrap() - 1);
        let source = Source::new(file, &line.replace('|', ""));
        let page = Page::after("int low, high, size; outb(); outw(); halt();".into(), file, &source, 0);
        let guesses = [piece(guess, -0.1), piece("\n", -9.0)];
        let doubts = Doubt::all(&page, start..end, &guesses);
        let edits = doubts.iter().flat_map(|doubt| doubt.small_changes(&doubt.line_with(rest)));
        edits.map(|edit| edit.new.join("\n")).collect()
    }

    #[test]
    fn a_word_changes_places_with_a_later_one_before_it_replaces_another() {
        assert_eq!(changes("k.c", "outb(|low|, high);", "hi", ""), ["outb(high, low);", "outb(high, high);"]);
        assert_eq!(changes("k.s", "push %|eax|\npush %ebx", "ebx", ""), ["push %ebx\npush %eax", "push %ebx"]);
    }

    #[test]
    fn a_function_or_a_comparison_gives_way_only_to_its_like_and_no_name_to_a_number() {
        assert_eq!(changes("k.c", "|outb|(1, 2);", "out", ""), ["outw(1, 2);"]);
        for (line, guess) in
            [("|outb|(1, 2);", "halt"), ("|outb|(1, 2);", "size"), ("low =| high|;", " 4"), ("low| >=| 8;", " &")]
        {
            assert_eq!(changes("k.c", line, guess, ""), [""; 0]);
        }
    }

    #[test]
    fn an_operand_is_added_only_whole_and_with_known_names() {
        let added = |rest| changes("k.c", "f(low|)|;", " *", rest);
        assert_eq!(added(" sizeof(int) + 1)"), ["f(low * sizeof(int));"]);
        assert_eq!([added(" sizeof(in"), added(" width)")].concat(), [""; 0]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn any_guess_at_any_code_changes_only_its_line_and_the_next(code in CODE, guess in CODE, rest in CODE, is_c: bool) {
            let (file, guesses) = (if is_c { "k.c" } else { "k.s" }, [piece(&guess, -0.1)]);
            let source = Source::new(file, &format!("f() {{\n{code}\n}}"));
            for line in (0..source.lines.len()).filter(|line| !source.tokens_at(*line).is_empty()) {
                let page = Page::after("ab, ac;".into(), file, &source, line);
                let pieces = Vec::from_iter(page.text().chars().map(|c| piece(&c.to_string(), 0.0)));
                for doubt in page.spots(&pieces).into_iter().flat_map(|spot| Doubt::all(&page, spot, &guesses)) {
                    let rest = if doubt.lack(0.0).is_some() { &rest } else { "" };
                    for edit in doubt.small_changes(&doubt.line_with(rest)) {
                        prop_assert!(edit.lines.start == line && edit.lines.len() <= 2 && edit.new.len() == edit.lines.len());
                    }
                }
            }
        }
    }
}
