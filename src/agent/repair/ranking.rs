//! Ranks the places in which a fault may lie.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::Mechanism;
use super::case::{Case, Change, Place};
use super::code::{Code, Line};
use super::source::{self, Item, Source, Token};
use super::work::{self, STORES};
use super::{blame, telling};
use crate::base::text::words;
use crate::lab::diagnose::CauseKind;

/// A function of up to this many lines is one place. Of a longer one, a place is a window of this size.
const PLACE_LINES: usize = 14;
const MOST_PLACES: usize = 12;
const MOST_DECLARATIONS: usize = 6;
const DECLARATION_LINES: usize = 8;
/// Only from this many of the likeliest lines is suspicion passed on.
const MOST_SOURCES: usize = 40;
const ROUNDS: usize = 3;

// What each kind of evidence adds to a line's score.
const ERROR: f64 = 12.0;
const CAUSE: f64 = 8.0;
const STACK: f64 = 4.0;
const NAMED: f64 = 4.0;
const PRINTS: f64 = 5.0;
const ONLY_IN_FAILURE: f64 = 2.0;
const NOT_IN_EVERY_BOOT: f64 = 0.3;
const CHANGED: f64 = 100.0;
const NEW: f64 = 8.0;

static PLACE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?:in \w+ at )?([\w./-]+\.[A-Za-z]+):(\d+)(?: \(inlined into [^)]*\))?")
        .expect("the pattern is a constant")
});
/// What merely followed from the fault.
static SEQUEL: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"No IDT is loaded, so[^.]*\.").expect("the pattern is a constant"));

type Evidence = fn(&Case, &mut Scores);

#[derive(Default)]
struct Scores(BTreeMap<Line, f64>);

impl Scores {
    fn add(&mut self, line: Line, score: f64) {
        *self.0.entry(line).or_default() += score;
    }

    fn raise(&mut self, line: Line, score: f64) {
        let known = self.0.entry(line).or_default();
        *known = known.max(score);
    }

    fn of(&self, file: &str, line: usize) -> f64 {
        self.0.get(&(file.to_owned(), line)).copied().unwrap_or_default()
    }

    fn highest_first(&self) -> Vec<(Line, f64)> {
        let mut all = Vec::from_iter(self.0.clone());
        all.sort_by(|one, other| other.1.total_cmp(&one.1));
        all
    }
}

/// The likeliest, and some more.
pub(super) fn places(case: &Case) -> (Vec<Place>, Vec<Place>) {
    let mut scores = Scores::default();
    let evidence: [(Mechanism, Evidence); 4] = [
        (Mechanism::Cause, by_cause),
        (Mechanism::Backtrace, by_stack),
        (Mechanism::Words, by_words),
        (Mechanism::Words, by_expected_text),
    ];
    evidence.iter().filter(|(mechanism, _)| case.uses(*mechanism)).for_each(|(_, add)| add(case, &mut scores));
    weigh_by_coverage(case, &mut scores);
    if case.uses(Mechanism::Flow) && !case.is_unbuilt() {
        by_flow(case, &scores).0.into_iter().for_each(|(line, score)| scores.add(line, score));
    }
    by_contrast(case, &mut scores);
    by_change(case, &mut scores);
    let mut places = gather(case, &scores);
    let far = places.split_off(MOST_PLACES.min(places.len()));
    (places, far)
}

fn by_cause(case: &Case, scores: &mut Scores) {
    let errors = case.seen().diagnostics.iter().filter(|diagnostic| diagnostic.is_error());
    for (index, error) in errors.take(3).enumerate() {
        let Some((file, line)) = case.code.line(error.file.as_deref(), error.line) else { continue };
        scores.raise((file, line), ERROR / (index + 1) as f64);
    }
    for (index, line) in blame::lines(case).into_iter().enumerate().skip(1) {
        scores.raise(line, ERROR / (1.9 + index as f64 / 10.0));
    }
    case.cause().into_iter().for_each(|line| scores.add(line, CAUSE));
}

fn by_stack(case: &Case, scores: &mut Scores) {
    // A kernel that only fails a check is merely waiting there, and one that has set a device up wrongly may be anywhere.
    let is_chance = case.seen().is_sound() || !set_up_by(case).is_empty();
    let weight = if is_chance { STACK / 8.0 } else { STACK };
    for (depth, line) in case.stack().into_iter().enumerate() {
        scores.add(line, weight / (1.0 + depth as f64 / 2.0));
    }
}

/// The words of the code that sets up what the cause is about.
fn set_up_by(case: &Case) -> &'static str {
    use CauseKind::*;
    match case.seen().cause.as_ref().map(|cause| cause.kind) {
        Some(BadGate | IdtPointerWrong | HandlerEndsInRet) => "IDT LIDT GATE",
        Some(GdtPointerWrong | SegmentBase) => "GDT LGDT",
        Some(BadKernelStack) => "TSS LTR ESP0 RSP0",
        Some(PicNotRemapped | IrqMasked) => "PIC 0x21 0xA1",
        Some(NoEndOfInterrupt) => "EOI 0x20",
        Some(ByteNotRead) => "0x60",
        Some(InterruptsOff) => "STI CLI LIDT",
        Some(ApicDisabled | ApicRouting) => "APIC LAPIC IOAPIC",
        Some(BusMasteringOff) => "PCI",
        _ => "",
    }
}

/// The lines that hold what the diagnosis and the hint name. A rare word counts for more, and so does one that is no prose.
fn by_words(case: &Case, scores: &mut Scores) {
    let said = format!("{} {} {}", case.seen().diagnosis, case.hint, set_up_by(case));
    let (said, stack) = (SEQUEL.replace_all(&said, ""), case.stack());
    for place in PLACE.captures_iter(&said) {
        let line = case.code.line(Some(&place[1]), place[2].parse().ok());
        line.into_iter().filter(|line| !stack.contains(line)).for_each(|line| scores.add(line, NAMED));
    }
    let said = PLACE.replace_all(&said, " ");
    let functions = case.code.items().filter(|(.., item)| item.is_function);
    let functions: BTreeSet<&str> = functions.flat_map(|(.., item)| &item.names).map(String::as_str).collect();
    let mut weights = BTreeMap::<String, f64>::new();
    for word in words(&said).filter(|word| word.len() > 2) {
        let is_prose = word.chars().skip(1).all(|c| c.is_ascii_lowercase()) && !functions.contains(word);
        let weight = weights.entry(term(word)).or_default();
        *weight = weight.max(if is_prose { 0.4 } else { 1.0 });
    }
    let mut holders = BTreeMap::<String, BTreeSet<Line>>::new();
    for (file, source) in case.code.files() {
        for token in &source.tokens {
            let own = words(&token.text).flat_map(|word| word.split('_').chain([word])).map(term);
            for term in own.filter(|term| weights.contains_key(term)) {
                holders.entry(term).or_default().insert((file.into(), token.line));
            }
        }
    }
    for (term, lines) in holders {
        let score = NAMED * weights[&term] / (lines.len() as f64).sqrt();
        lines.into_iter().for_each(|line| scores.add(line, score));
    }
    for (file, _, function) in case.code.items().filter(|(.., item)| item.is_function) {
        let is_named = function.names.iter().any(|name| words(&said).any(|word| word == name) && name.contains('_'));
        function.lines.clone().filter(|_| is_named).for_each(|line| scores.add((file.into(), line), NAMED));
    }
}

/// The lines that print what a failed step expects.
fn by_expected_text(case: &Case, scores: &mut Scores) {
    let Some(failed) = case.seen().checks.iter().find(|check| !check.passed).filter(|_| case.seen().is_sound()) else {
        return;
    };
    let expected = failed.step.split_once(' ').map_or("", |(_, text)| text).replace("\\n", " ");
    let is_word = |word: &&str| word.len() > 1 && source::number(word).is_none();
    let expected: BTreeSet<&str> = words(&expected).filter(is_word).collect();
    for (file, source) in case.code.files() {
        for token in &source.tokens {
            let text = token.quoted().unwrap_or_default().replace("\\n", " ");
            let own: BTreeSet<&str> = words(&text).filter(is_word).collect();
            let shared = own.intersection(&expected).count();
            if shared > 0 {
                scores.add((file.into(), token.line), PRINTS * shared as f64 / own.len().max(expected.len()) as f64);
            }
        }
    }
}

/// One spelling for a word, and for a number in any base.
fn term(word: &str) -> String {
    source::number(word).map_or_else(|| word.to_lowercase(), |number| number.to_string())
}

/// Who declares, writes and calls each name.
#[derive(Default)]
struct Uses<'a> {
    declared: BTreeMap<&'a str, Vec<(&'a str, &'a Item)>>,
    written: BTreeMap<&'a str, Vec<Line>>,
    called: BTreeMap<&'a str, Vec<Line>>,
}

/// What a suspect line depends on is suspect too, though less.
fn by_flow(case: &Case, direct: &Scores) -> Scores {
    let (uses, mut all, mut sources) = (Uses::of(&case.code), Scores::default(), direct.highest_first());
    for _ in 0..ROUNDS {
        let mut round = Scores::default();
        for ((file, line), score) in sources.into_iter().take(MOST_SOURCES) {
            let behind = case.code.get(&file).map(|source| uses.behind(&file, source, line)).unwrap_or_default();
            let others = behind.into_iter().filter(|((other, at), _)| (other, *at) != (&file, line));
            others.for_each(|(other, share)| round.raise(other, score * share));
        }
        weigh_by_coverage(case, &mut round);
        sources = round.highest_first();
        round.0.into_iter().for_each(|(line, score)| all.raise(line, score));
    }
    all
}

impl<'a> Uses<'a> {
    fn of(code: &'a Code) -> Self {
        let mut uses = Self::default();
        for (file, source, item) in code.items().filter(|(_, source, item)| !source.is_prototype(item)) {
            item.names.iter().for_each(|name| uses.declared.entry(name).or_default().push((file, item)));
            let tokens = if item.is_function { source.tokens_in(item.lines.clone()) } else { &[] };
            for (index, token) in tokens.iter().enumerate() {
                if token.is_name() && is_written(&tokens[index + 1..]) {
                    uses.written.entry(&token.text).or_default().push((file.into(), token.line));
                }
            }
            for call in work::calls(tokens).filter(|call| !item.names.contains(&call.text)) {
                uses.called.entry(&call.text).or_default().push((file.into(), call.line));
            }
        }
        uses
    }

    /// The lines that one depends on, each with the share of its suspicion that it passes to them.
    fn behind(&self, file: &str, source: &Source, line: usize) -> Vec<(Line, f64)> {
        let (tokens, function, mut found) = (source.tokens_at(line), source.function_at(line), Vec::new());
        let own = function.map_or(0..0, |item| item.lines.clone());
        let mut share_out = |lines: Vec<Line>, share: f64| {
            let share = share / (lines.len() as f64).powf(0.25);
            found.extend(lines.into_iter().map(|line| (line, share)));
        };
        for (index, token) in tokens.iter().enumerate().filter(|(_, token)| token.is_name()) {
            let (name, is_member) = (token.text.as_str(), index > 0 && tokens[index - 1].is(&[".", "->"]));
            let items = self.declared.get(name).filter(|_| !is_member).map_or(&[][..], Vec::as_slice);
            for (file, item) in items {
                let is_constant = !name.contains(char::is_lowercase);
                let share = if item.is_function {
                    0.9
                } else if is_constant {
                    0.3
                } else {
                    0.7
                };
                share_out(item.lines.clone().map(|line| (file.to_string(), line)).collect(), share);
            }
            let is_seen = |(other, at): &&Line| is_member || !items.is_empty() || (other == file && own.contains(at));
            share_out(self.written.get(name).into_iter().flatten().filter(is_seen).cloned().collect(), 0.8);
            let is_parameter = items.is_empty() && source.tokens_at(own.start).iter().any(|other| other.text == name);
            let callers = function
                .filter(|_| is_parameter && !is_member)
                .and_then(|item| self.called.get(item.names.last()?.as_str()));
            share_out(callers.cloned().unwrap_or_default(), 0.6);
        }
        let depth = |line: usize| telling::indentation(&source.lines[line]).len();
        let outer =
            (own.start..line.min(own.end)).rfind(|other| source.says_something(*other) && depth(*other) < depth(line));
        let test = outer.filter(|outer| work::tests(source.tokens_at(*outer)) > 0);
        share_out(Vec::from_iter(test.map(|test| (file.to_owned(), test))), 0.8);
        found
    }
}

/// Whether the name before these tokens is stored to, or one of its elements.
fn is_written(after: &[Token]) -> bool {
    let mut rest = source::nested(after, "[]").skip_while(|(depth, token)| *depth > 0 || token.is(&["[", "]"]));
    rest.next().is_some_and(|(_, token)| token.is(&STORES))
}

/// Code that never ran has done no harm.
fn weigh_by_coverage(case: &Case, scores: &mut Scores) {
    let failure = case.failure();
    if !case.uses(Mechanism::Coverage) || failure.coverage.ran().next().is_none() {
        return;
    }
    for ((file, line), score) in &mut scores.0 {
        let Some(function) = case.code.get(file).and_then(|source| source.function_at(*line)) else { continue };
        if failure.has_entered(file, &function.lines) != Some(true) {
            *score *= 0.2;
        } else if failure.has_run(file, *line) == Some(false) {
            *score *= 0.5;
        }
    }
}

fn by_contrast(case: &Case, scores: &mut Scores) {
    for (file, number, _) in case.failure().coverage.ran().filter(|_| case.uses(Mechanism::Coverage)) {
        let score = match case.passing.iter().filter(|run| run.coverage.has_run(file, number) == Some(true)).count() {
            // Any line that ran is still likelier than one that did not.
            all if all == case.passing.len() => 0.01,
            0 => ONLY_IN_FAILURE,
            _ => NOT_IN_EVERY_BOOT,
        };
        case.code.line(Some(file), Some(number)).into_iter().for_each(|line| scores.add(line, score));
    }
}

fn by_change(case: &Case, scores: &mut Scores) {
    let Some(Change { undoing: edits, has_passed, .. }) = &case.change else { return };
    let weight = if *has_passed { CHANGED } else { NEW };
    for edit in edits {
        // Lines that were taken out are missed after the one before them.
        let before = case
            .code
            .get(&edit.file)
            .and_then(|source| (0..edit.lines.start).rfind(|line| source.says_something(*line)));
        let lines =
            before.filter(|_| edit.lines.is_empty()).map_or(edit.lines.clone(), |line| line..edit.lines.start + 1);
        let score = weight / (edits.len() as f64 * (lines.len() as f64).sqrt());
        lines.for_each(|line| scores.add((edit.file.clone(), line), score));
    }
}

fn gather(case: &Case, scores: &Scores) -> Vec<Place> {
    let (mut places, closed) = (Vec::<Place>::new(), [case.reporter(), case.assertion()]);
    for ((file, line), _) in scores.highest_first() {
        let Some(source) = case.code.get(&file) else { continue };
        let is_open = |line: &usize| {
            let is_head = source.item_at(*line).is_some_and(|item| {
                source.is_prototype(item) || (item.is_function && item.lines.start == *line && item.lines.len() > 1)
            });
            let is_closed = closed.iter().flatten().any(|(own, lines)| *own == file && lines.contains(line));
            let is_taken = places.iter().any(|place| place.file == file && place.lines.contains(line));
            let is_changed = case.has_changed(&file, *line);
            source.says_something(*line) && !is_taken && (case.is_unbuilt() || is_changed || !(is_head || is_closed))
        };
        if !is_open(&line) {
            continue;
        }
        let lines = round(source, line, case.is_unbuilt());
        let mut suspects = Vec::from_iter(lines.clone().rev().filter(is_open));
        suspects.sort_by(|one, other| scores.of(&file, *other).total_cmp(&scores.of(&file, *one)));
        let (declarations, score) = (declarations(case, &file, &lines, &suspects), scores.of(&file, line));
        let declared =
            declarations.iter().flat_map(|(file, lines)| lines.clone().rev().map(|line| (file.clone(), line)));
        let mut holes = Vec::from_iter(suspects.iter().map(|line| (file.clone(), *line)).chain(declared));
        holes.sort_by(|one, other| worth(case, scores, other).total_cmp(&worth(case, scores, one)));
        places.push(Place { file, lines, suspects, declarations, holes, score });
        if places.len() == 3 * MOST_PLACES {
            break;
        }
    }
    // A declaration says little alone, so it is a place only if no other shows it.
    let shown: Vec<_> = places.iter().flat_map(|place| place.declarations.clone()).collect();
    let is_changed = |place: &Place| case.has_changed(&place.file, place.suspects[0]);
    places.retain(|place| is_changed(place) || !shown.contains(&(place.file.clone(), place.lines.clone())));
    places
}

/// How much is to be had from writing a line anew.
fn worth(case: &Case, scores: &Scores, (file, line): &Line) -> f64 {
    let Some(source) = case.code.get(file) else { return 0.0 };
    let tokens = source.tokens_at(*line);
    let does_something = work::heart(tokens).is_some() || work::ways_round(tokens) > 0 || source.is_assembly;
    let share = match source.function_at(*line) {
        // A small model cannot write inline assembly from memory.
        Some(_) if tokens.first().is_some_and(|first| first.is(&work::ASM)) => 0.3,
        Some(_) if does_something && tokens.len() > 2 => 1.0,
        Some(_) => 0.1,
        None if tokens.first().is_some_and(|first| first.is(&["#"])) => 0.5,
        None => 1.0,
    };
    scores.of(file, *line) * share
}

/// The declarations that some lines use, by the order of the suspects as far as there is room.
fn declarations(case: &Case, file: &str, lines: &Range<usize>, suspects: &[usize]) -> Vec<(String, Range<usize>)> {
    let Some(own) = case.code.get(file) else { return Vec::new() };
    let (mut seen, mut found) = (BTreeSet::new(), Vec::new());
    let is_elsewhere =
        |other: &str, item: &Item| other != file || item.lines.end <= lines.start || lines.end <= item.lines.start;
    for name in suspects.iter().flat_map(|line| own.tokens_at(*line)).filter(|token| seen.insert(&token.text)) {
        let declaring = case.code.items().filter(|(other, source, item)| {
            let is_short = !item.is_function && item.lines.len() <= DECLARATION_LINES;
            is_short
                && item.names.contains(&name.text)
                && is_elsewhere(other, item)
                && (case.is_unbuilt() || !source.is_prototype(item))
        });
        let visible = declaring.filter(|(other, ..)| *other == file || !other.ends_with(".c"));
        let nearest = visible
            .min_by_key(|(other, ..)| *other != file)
            .map(|(other, _, item)| (other.to_owned(), item.lines.clone()));
        found.extend(nearest.filter(|declaration| !found.contains(declaration)));
        if found.len() == MOST_DECLARATIONS {
            break;
        }
    }
    found.sort_by_key(|(other, lines)| (other == file, other.clone(), lines.start));
    found
}

/// The lines of the place that holds this one. Code that does not build may have no whole items.
fn round(source: &Source, line: usize, is_unbuilt: bool) -> Range<usize> {
    let item = source.item_at(line).filter(|item| !is_unbuilt || item.is_function);
    let within = item.map_or(line.saturating_sub(4)..(line + 2).min(source.lines.len()), |item| item.lines.clone());
    // A cause lies before its effect. A function that is only a little too long loses its head, which is shown anyway.
    let start = line.saturating_sub(PLACE_LINES * 2 / 3).min(within.end.saturating_sub(PLACE_LINES)).max(within.start);
    start..within.end.min(start + PLACE_LINES)
}
