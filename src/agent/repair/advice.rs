//! The changes that a diagnosis or a linker asks for in so many words. The host makes no others: a blind one
//! that passes is wrong more often than right.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::case::Case;
use super::code::Edit;
use super::{closing, names, work};
use crate::base::text;
use crate::lab::observation::Diagnostic;

/// Each costs a build and a boot.
const MOST_OF_A_KIND: usize = 8;

static ATTRIBUTE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"__attribute__\(\(\w+(\(\w+\))?\)\)").expect("the pattern is a constant"));
static REGISTER: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"%+([a-z]{2})").expect("the pattern is a constant"));
static BYTES: LazyLock<[Regex; 2]> = LazyLock::new(|| {
    [r"0x(?<right>\w\w) in place of 0x(?<wrong>\w\w)", r"byte 0x(?<wrong>\w\w); \w+ is 0x(?<right>\w\w)"]
        .map(|pattern| Regex::new(pattern).expect("the pattern is a constant"))
});

/// The edits of each candidate.
pub(super) fn changes(case: &Case) -> Vec<Vec<Edit>> {
    let kinds = [
        attributes,
        bytes,
        volatiles,
        percent_signs,
        closing::changes,
        names::linkage,
        names::declarations,
        names::repeats,
        names::standard_types,
    ];
    let kinds = kinds.map(|kind| kind(case));
    let single = kinds.into_iter().flat_map(|edits| edits.into_iter().take(MOST_OF_A_KIND)).map(|edit| vec![edit]);
    single.chain(names::one_definition(case).unwrap_or_default()).collect()
}

/// Before a register, inline assembly needs two of them if it has operands, and else one.
fn percent_signs(case: &Case) -> Vec<Edit> {
    let respelt = |error: &Diagnostic| {
        let signs = if error.message.contains("%-letter") { "%%" } else { "%" };
        let (file, line) = case.code.line(error.file.as_deref(), error.line)?;
        let source = case.code.get(&file).filter(|_| signs == "%%" || error.message.contains("register name '%%"))?;
        let statement = source.tokens_in(line..source.lines.len()).iter().take_while(|token| !token.is(&[";"]));
        let lines = line..statement.last()?.line + 1;
        let new = source.lines[lines.clone()].iter().map(|old| REGISTER.replace_all(old, format!("{signs}$1")).into());
        Some(Edit { file, new: new.collect(), lines })
    };
    Vec::from_iter(case.error().and_then(respelt))
}

/// The one that the diagnosis names, on what it names.
fn attributes(case: &Case) -> Vec<Edit> {
    let said = &case.seen().diagnosis;
    let Some(attribute) = ATTRIBUTE.find(said).map(|found| found.as_str()) else { return Vec::new() };
    let is_said = |name: &String| text::words(said).any(|word| word == name);
    let edits = case.places.iter().flat_map(|place| place.shown()).filter_map(|(file, lines)| {
        let source = case.code.get(&file)?;
        let item = source.item_at(lines.start).filter(|item| item.names.iter().any(is_said))?;
        (!source.lines[item.lines.start].contains(attribute)).then(|| Edit::prefixing(&file, source, item, attribute))
    });
    edits.collect()
}

/// The byte that the diagnosis wants for another, also within a longer number. Those in the places come first.
fn bytes(case: &Case) -> Vec<Edit> {
    let Some(said) = BYTES.iter().find_map(|pattern| pattern.captures(&case.seen().diagnosis)) else {
        return Vec::new();
    };
    let (wrong, mut edits) = (said["wrong"].to_lowercase(), Vec::new());
    for (file, source) in case.code.files() {
        for token in source.tokens.iter().filter(|token| token.number().is_some()) {
            let lower = token.text.to_lowercase();
            let digits = lower.strip_prefix("0x").unwrap_or_default().trim_end_matches(['u', 'l']);
            let starts = (digits.len() % 2..digits.len()).step_by(2).filter(|at| digits[*at..].starts_with(&wrong));
            let right = if token.text == lower { said["right"].to_lowercase() } else { said["right"].to_uppercase() };
            let at = starts.map(|at| token.offset + 2 + at);
            edits.extend(at.map(|at| Edit::respelling(file, source, token.line, &[(at..at + 2, &right)])));
        }
    }
    let holds =
        |edit: &Edit, (file, lines): (String, Range<usize>)| file == edit.file && lines.contains(&edit.lines.start);
    let rank = |edit: &Edit| case.places.iter().position(|place| place.shown().any(|shown| holds(edit, shown)));
    edits.sort_by_key(|edit| rank(edit).unwrap_or(usize::MAX));
    edits
}

/// On each variable that the loop tests in which the kernel stands. That changes no meaning.
fn volatiles(case: &Case) -> Vec<Edit> {
    let Some(place) = case.places.first().filter(|_| !case.is_unbuilt()) else { return Vec::new() };
    let Some(own) = case.code.get(&place.file) else { return Vec::new() };
    let waits = place.lines.clone().map(|line| own.tokens_at(line)).filter(|line| work::count(line, &["while"]) > 0);
    let tested = Vec::from_iter(waits.flatten().map(|token| &token.text));
    let edits = place.declarations.iter().filter_map(|(file, lines)| {
        let source = case.code.get(file)?;
        source.item_at(lines.start).filter(|item| item.names.iter().any(|name| tested.contains(&name)))?;
        let tokens = source.tokens_at(lines.start);
        let is_plain = work::count(tokens, &["#", "(", "{", "[", "const", "typedef", "volatile"]) == 0;
        let kind = tokens.iter().find(|token| !token.is(&["static", "extern"])).filter(|_| is_plain)?;
        Some(Edit::respelling(file, source, lines.start, &[(kind.offset..kind.offset, "volatile ")]))
    });
    edits.collect()
}
