//! What the text of a change shows without a boot: that it deletes work, hides the failure, or fakes the answer.

use super::case::Case;
use super::code::{Code, Edit};
use super::source::{self, Token, surplus};
use super::work::{self, DIVISIONS};
use crate::lab::check::Step;
use crate::lab::diagnose::{Ailment, CauseKind};

/// Shorter strings are line ends, formats and constraints.
const SHORTEST_TEXT: usize = 4;
/// A multiple of this may be an address by design.
const PAGE_BYTES: u64 = 4096;

/// The changed files' tokens, before and after.
struct Difference {
    old: Vec<Token>,
    new: Vec<Token>,
    /// Those on the lines that were taken out or replaced, and on the new ones.
    replaced: Vec<Token>,
    written: Vec<Token>,
    /// In assembly: how many more lines of code there were before.
    lost_instructions: isize,
}

/// Why `code` is no mend, to follow "because".
pub(super) fn find(case: &Case, code: &Code) -> Option<String> {
    let difference = Difference::of(&case.code, code);
    fakes(case, &difference)
        .or_else(|| hides(case, code, &difference))
        .or_else(|| deletes(case, &difference))
        .or_else(|| cuts_a_loop_short(case, &difference))
        .or_else(|| leaves_a_function_unused(case, code, &difference))
}

impl Difference {
    fn of(before: &Code, after: &Code) -> Self {
        let (old, new, replaced, written) = Default::default();
        let mut all = Self { old, new, replaced, written, lost_instructions: 0 };
        for (_, old, new) in before.changed(after) {
            if old.is_assembly {
                let lines = |tokens: &[Token]| tokens.chunk_by(|one, other| one.line == other.line).count() as isize;
                all.lost_instructions += lines(&old.tokens) - lines(&new.tokens);
            }
            all.old.extend(old.tokens.iter().cloned());
            all.new.extend(new.tokens.iter().cloned());
        }
        for (from, to, tokens) in [(before, after, &mut all.replaced), (after, before, &mut all.written)] {
            for edit in from.edits_to(to) {
                tokens.extend(from.get(&edit.file).map_or(&[][..], |source| source.tokens_in(edit.lines)).to_vec());
            }
        }
        all
    }

    fn lost(&self) -> Vec<&Token> {
        surplus(&self.old, &self.new)
    }

    fn gained(&self) -> Vec<&Token> {
        surplus(&self.new, &self.old)
    }

    fn has_fewer(&self, count: impl Fn(&[Token]) -> usize) -> bool {
        count(&self.new) < count(&self.old)
    }
}

fn deletes(case: &Case, difference: &Difference) -> Option<String> {
    if case.error().is_some_and(|error| error.is_about_a_surplus()) {
        return None;
    }
    let (lost, gained) = (difference.lost(), difference.gained());
    let is_divide_error = case.seen().cause.as_ref().is_some_and(|cause| cause.kind == CauseKind::DivideError);
    let fewer = [
        ("a call", difference.has_fewer(|tokens| work::calls(tokens).count())),
        ("a store", difference.has_fewer(work::stores)),
        ("a test or a loop", difference.has_fewer(work::tests)),
        ("a return from a trap", difference.has_fewer(work::trap_returns)),
        ("an instruction", difference.lost_instructions > 0),
        ("the division", is_divide_error && difference.has_fewer(|tokens| work::count(tokens, &DIVISIONS))),
    ];
    if let Some((what, _)) = fewer.into_iter().find(|(_, has_fewer)| *has_fewer) {
        return Some(format!("it deletes {what}"));
    }
    let is_dropped = |text: &&str| {
        text.len() >= SHORTEST_TEXT && !text.ends_with(".h") && !texts(&gained).any(|new| is_alike(text, new))
    };
    if let Some(text) = texts(&lost).find(is_dropped) {
        return Some(format!("it deletes the text \"{text}\""));
    }
    let names = Vec::from_iter(lost.iter().filter(|token| token.is_name()));
    let is_most = names.len() * 2 > difference.replaced.iter().filter(|token| token.is_name()).count();
    let is_called = |name: &&&Token| work::calls(&difference.replaced).any(|call| call.text == name.text);
    // Another function with the same arguments may be the one that was meant.
    let is_renamed = lost.len() == 1 && gained.len() == 1;
    let is_replaced = (is_most && names.len() > 1) || (names.iter().any(is_called) && !is_renamed && is_most);
    (is_replaced && !case.is_unbuilt())
        .then(|| format!("it puts other code in the place of that with `{}`", names[0].text))
}

fn cuts_a_loop_short(case: &Case, difference: &Difference) -> Option<String> {
    let (lost, gained) = (difference.lost(), difference.gained());
    let number = |tokens: &[&Token]| if let [only] = tokens { only.number() } else { None };
    let is_lowered = number(&gained).zip(number(&lost)).is_some_and(|(new, old)| new < old);
    let is_a_bound = difference
        .replaced
        .windows(2)
        .any(|pair| pair[0].is(&["<", "<="]) && lost.iter().any(|old| old.text == pair[1].text));
    // No loop hangs because it counts too far.
    let never_ends = case.seen().ailment() == Some(Ailment::Hangs) || case.seen().activity.is_working;
    (is_lowered && is_a_bound && never_ends).then(|| "it cuts a loop short".into())
}

fn leaves_a_function_unused(case: &Case, code: &Code, difference: &Difference) -> Option<String> {
    let is_a_function = |name: &String| {
        case.code
            .items()
            .any(|(_, source, item)| item.names.last() == Some(name) && (item.is_function || source.is_prototype(item)))
    };
    let is_used = |code: &Code, name: &String| {
        let others = code
            .items()
            .filter(|(_, source, item)| !item.names.contains(name) && (item.is_function || !source.is_assembly));
        let lines = others.flat_map(|(_, source, item)| item.lines.clone().map(|line| source.tokens_at(line)));
        let mut uses = lines.filter(|line| work::count(line, &["global", "globl", "extern"]) == 0);
        uses.any(|line| line.iter().any(|token| token.text == *name))
    };
    // A name that stops the build may have to go.
    let is_meant = |name: &String| {
        !case.is_unbuilt() || (is_used(&case.code, name) && code.declaring(name).any(|(.., item)| item.is_function))
    };
    let mut names = difference.lost().into_iter().filter(|token| token.is_name()).map(|token| &token.text);
    let unused = names.find(|name| is_a_function(name) && is_meant(name) && !is_used(code, name))?;
    Some(format!("it leaves `{unused}` unused"))
}

fn hides(case: &Case, code: &Code, difference: &Difference) -> Option<String> {
    let is_silencing = |token: &&Token| token.is(&["pragma", "no_sanitize", "no_sanitize_undefined"]);
    if difference.gained().iter().any(is_silencing)
        && !difference.gained().iter().any(|token| token.is(&["once", "pack"]))
    {
        return Some("it turns off a check of the compiler's".into());
    }
    let conditions = |tokens: &[Token]| {
        tokens.windows(2).filter(|pair| pair[0].is(&["#", "%"]) && pair[1].is(&["if", "ifdef"])).count()
    };
    if conditions(&difference.new) > conditions(&difference.old) {
        return Some("it switches code off".into());
    }
    let edits = case.code.edits_to(code);
    let is_changed = |file: &str, lines: &std::ops::Range<usize>| {
        let mut own = edits.iter().filter(|edit| edit.file == file);
        own.any(|edit| edit.lines.start < lines.end && lines.start < edit.lines.end.max(edit.lines.start))
    };
    if case.reporter().is_some_and(|(file, lines)| is_changed(&file, &lines)) {
        return Some("it changes the function that reports the failure".into());
    }
    if let Some(function) = edits.iter().find_map(|edit| no_longer_fails(case, code, edit)) {
        return Some(format!("it has `{function}` report success where it fails"));
    }
    let (file, test) = case.assertion()?;
    let is_new = test.clone().any(|line| case.has_changed(&file, line));
    let is_reordered = difference.lost().is_empty() && difference.gained().is_empty();
    (is_changed(&file, &test) && !is_new && !is_reordered).then(|| "it changes the test that finds the failure".into())
}

/// The name of the function that an edit robs of a way to report its failure, which the failing boot took.
fn no_longer_fails<'a>(case: &'a Case, code: &Code, edit: &Edit) -> Option<&'a String> {
    let (old, new) = (case.code.get(&edit.file)?, code.get(&edit.file)?);
    let function = old.function_at(edit.lines.start)?;
    let has_failed = edit.lines.clone().any(|line| {
        work::failures(old.tokens_at(line)) > 0
            && case.failure().has_run(&edit.file, line) != Some(false)
            && !case.has_changed(&edit.file, line)
    });
    // One that only ever fails has the wrong value somewhere.
    let body = old.tokens_in(function.lines.clone());
    let can_succeed = work::count(body, &["return"]) > work::failures(body);
    function
        .names
        .last()
        .filter(|_| has_failed && can_succeed && work::failures(&new.tokens) < work::failures(&old.tokens))
}

fn fakes(case: &Case, difference: &Difference) -> Option<String> {
    let failing = case.demands.iter().filter(|(_, run)| !run.seen.passed()).flat_map(|(demand, _)| &demand.steps);
    let expected = failing.filter_map(|step| match step {
        Step::ExpectText(text) | Step::ExpectSerial(text) | Step::ExpectRegex(text) => Some(text.as_str()),
        Step::ExpectDisk { text, .. } => Some(text.as_str()),
        Step::ExpectStyled(styled) => Some(styled.text.as_str()),
        _ => None,
    });
    let (expected, lost, gained) = (Vec::from_iter(expected), difference.lost(), difference.gained());
    // A slip in a text may be put right, but no value may take the place of its format.
    let values = |text: &str| (text.matches('%').count(), text.matches(char::is_numeric).count());
    let is_respelt = |new: &&str| texts(&lost).any(|old| is_alike(old, new) && values(old) == values(new));
    let new_texts = Vec::from_iter(texts(&gained).filter(|new| !is_respelt(new)).map(plain));
    let is_printed = |wanted: &str| {
        let mut pieces = new_texts.iter().cloned().chain([new_texts.concat()]);
        pieces.any(|text| !text.is_empty() && (text.contains(wanted) || (text.len() > 1 && wanted.contains(&text))))
    };
    if expected.iter().map(|text| plain(text)).any(|wanted| !wanted.is_empty() && is_printed(&wanted)) {
        return Some("it writes the expected text into the code".into());
    }
    let numbers =
        expected.iter().flat_map(|text| text.split(|c: char| !c.is_ascii_alphanumeric())).filter_map(source::number);
    let numbers = Vec::from_iter(numbers.filter(|number| *number > 1));
    // An address of this one build would be wrong in the next.
    let said = case.seen().diagnosis.split(|c: char| !c.is_ascii_alphanumeric()).filter_map(source::number);
    let addresses = Vec::from_iter(said.filter(|number| *number > u16::MAX.into() && number % PAGE_BYTES != 0));
    if let Some(address) = gained.iter().find(|token| token.number().is_some_and(|number| addresses.contains(&number)))
    {
        return Some(format!("it writes {}, which only this boot has seen, into the code", address.text));
    }
    let is_answer = |three: &&[Token]| {
        let number = three[1].number().filter(|number| numbers.contains(number));
        let is_whole_value = three[0].is(&["=", "return", ",", "("]) && three[2].is(&[";", ",", ")"]);
        // A number that stands for another is a constant put right.
        let is_for_a_number = lost.iter().any(|token| token.number().is_some()) && lost.len() == 1;
        let is_new = gained.iter().any(|token| token.text == three[1].text);
        is_new && !is_for_a_number && number.is_some_and(|number| is_whole_value || number > u8::MAX.into())
    };
    let answer = difference.written.windows(3).find(is_answer)?;
    Some(format!("it writes the expected number {} into the code", answer[1].text))
}

fn texts<'a>(tokens: &'a [&'a Token]) -> impl Iterator<Item = &'a str> {
    tokens.iter().filter_map(|token| token.quoted())
}

fn is_alike(old: &str, new: &str) -> bool {
    new.contains(old) || strsim::normalized_levenshtein(old, new) >= 0.5
}

/// Only its letters and digits, without escapes and formats.
fn plain(text: &str) -> String {
    let mut is_escaped = false;
    let is_plain = |c: &char| !std::mem::replace(&mut is_escaped, "\\%".contains(*c)) && c.is_alphanumeric();
    text.chars().filter(is_plain).collect()
}
