//! What a compiler or a linker asks for when it misses a name, or has it twice.

use super::case::Case;
use super::code::Edit;
use super::source::{Item, Source, Token};
use super::work;
use crate::lab::observation::Diagnostic;

/// A definition that the linker cannot see or sees under another name, and one that each file has from a header.
pub(super) fn linkage(case: &Case) -> Vec<Edit> {
    let (missed, doubled) =
        (case.error().and_then(Diagnostic::missed_symbol), case.error().and_then(Diagnostic::doubled_symbol));
    let definitions = case.code.items().filter(|(_, source, item)| !source.is_prototype(item));
    let edits = definitions.filter_map(|(file, source, item)| {
        let (head, name) = (source.tokens_at(item.lines.start), item.names.last()?.as_str());
        if doubled == Some(name) && file.ends_with(".h") {
            // Each file may have its own copy only of what nobody writes.
            let is_constant = work::count(head, &["const"]) > 0 && work::count(head, &["*", "extern"]) == 0;
            let word = if item.is_function { "static inline" } else { "static" };
            return (item.is_function || is_constant).then(|| Edit::prefixing(file, source, item, word));
        }
        let missed = missed.filter(|_| work::count(head, &["#", "extern", "typedef"]) == 0)?;
        if name == missed { exported(file, source, item) } else { renamed(case, file, item, missed) }
    });
    let labels = missed.into_iter().flat_map(|name| case.code.files().filter_map(move |own| global(own, name)));
    edits.chain(labels).chain(missed.and_then(|name| definition(case, name))).collect()
}

/// For a variable that is only ever declared. One that the kernel stores to is no symbol of the linker's.
fn definition(case: &Case, name: &str) -> Option<Edit> {
    let mut namesakes = case.code.declaring(name);
    let (_, source, item) = namesakes.next()?;
    let is_declared = |source: &Source, item: &Item| source.tokens_at(item.lines.start)[0].is(&["extern"]);
    let declared = source.tokens_in(item.lines.clone());
    let is_plain = item.lines.len() == 1 && work::count(declared, &["(", "[", "*", ","]) == 0;
    if !is_plain || !is_declared(source, item) || !namesakes.all(|(_, source, item)| is_declared(source, item)) {
        return None;
    }
    let stores = |pair: &[Token]| pair[0].text == name && pair[1].is(&work::STORES);
    let (file, user) =
        case.code.files().find(|(file, own)| file.ends_with(".c") && own.tokens.windows(2).any(stores))?;
    let at = user.line_for_an_include(user.lines.len());
    let new = vec![source.text[declared.get(1)?.offset..declared.last()?.extent().end].to_owned()];
    Some(Edit { file: file.into(), lines: at..at, new })
}

/// A definition that says word for word what another does. Of two that differ, only their author knows the right one.
pub(super) fn repeats(case: &Case) -> Vec<Edit> {
    let name = case.error().filter(|error| error.is_about_a_surplus()).and_then(|error| error.quoted().next());
    let namesakes =
        case.code.declaring(name.unwrap_or_default()).filter(|(_, source, item)| !source.is_prototype(item));
    let [(_, first, kept), (file, second, repeat)] = Vec::from_iter(namesakes)[..] else { return Vec::new() };
    let [one, other] = [(first, kept), (second, repeat)].map(|(source, item)| source.tokens_in(item.lines.clone()));
    let is_the_same = one.iter().map(|token| &token.text).eq(other.iter().map(|token| &token.text));
    Vec::from_iter(is_the_same.then(|| Edit { file: file.into(), lines: repeat.lines.clone(), new: Vec::new() }))
}

/// A type of the kernel's own making that clashes with the standard one of its name gives way to that.
pub(super) fn standard_types(case: &Case) -> Vec<Edit> {
    let Some(error) = case.error() else { return Vec::new() };
    let blamed = case.code.line(error.file.as_deref(), error.line);
    let edits = case.code.items().filter_map(|(file, source, item)| {
        let [keyword, .., name, _] = source.tokens_in(item.lines.clone()) else { return None };
        let header = standard_header(&name.text).filter(|_| keyword.is(&["typedef"]))?;
        let is_blamed = blamed.as_ref().is_some_and(|(own, line)| own == file && item.lines.contains(line));
        let is_named = error.is_a_clash() && error.quoted().any(|word| word == name.text);
        let (include, lines) = (format!("#include <{header}>"), item.lines.clone());
        let is_included = source.lines[..lines.start].iter().any(|line| line.trim() == include);
        let new = Vec::from_iter((!is_included).then_some(include));
        // Its words are macros or keywords, so a compiler stumbles over the definition and does not name it.
        let is_garbled = is_blamed && header == "stdbool.h";
        (is_named || is_garbled).then(|| Edit { file: file.into(), lines, new })
    });
    edits.collect()
}

/// A variable that a header defines is only declared there. If no other file defines it, its header's namesake or
/// else its first user does.
pub(super) fn one_definition(case: &Case) -> Option<Vec<Vec<Edit>>> {
    let name = case.error()?.doubled_symbol()?;
    let is_it = |(file, source, item): &(&str, &Source, &Item)| {
        let is_plain = work::count(source.tokens_in(item.lines.clone()), &["extern", "typedef", "#", "{"]) == 0;
        file.ends_with(".h") && is_plain && !item.is_function && item.names == [name]
    };
    let (header, source, item) = case.code.items().find(is_it)?;
    let (line, tokens) = (item.lines.start, source.tokens_at(item.lines.start));
    let value = tokens.windows(2).find(|pair| pair[1].is(&["=", ";"]))?[0].extent().end..tokens.last()?.offset;
    let declared =
        Edit::respelling(header, source, line, &[(tokens[0].offset..tokens[0].offset, "extern "), (value, "")]);
    let users = case
        .code
        .files()
        .filter(|(file, user)| file.ends_with(".c") && user.tokens.iter().any(|token| token.text == name));
    let stem = |file| std::path::Path::new(file).file_stem();
    let (file, user) = users.min_by_key(|(file, _)| stem(*file) != stem(header))?;
    let at = user.line_for_an_include(user.lines.len());
    let defined = Edit { file: file.into(), lines: at..at, new: vec![source.lines[line].clone()] };
    // Dropping the header's value would change the variable's.
    let alone = (work::count(tokens, &["="]) == 0).then(|| vec![declared.clone()]);
    Some(alone.into_iter().chain([vec![declared, defined]]).collect())
}

/// A compiler may only warn of the missing one, and stop at what follows from it.
pub(super) fn declarations(case: &Case) -> Vec<Edit> {
    let said = case.seen().diagnostics.iter().filter(|_| case.is_unbuilt());
    said.flat_map(|said| [declaration, forward, guard].into_iter().filter_map(|kind| kind(case, said))).collect()
}

/// For a structure's name in a header that cannot include the structure's own, since that includes it.
fn forward(case: &Case, said: &Diagnostic) -> Option<Edit> {
    let (name, (file, line)) = (said.undeclared_name()?, case.code.line(said.file.as_deref(), said.line)?);
    let (_, source, item) = case.code.declaring(name).next()?;
    let [keyword, kind, tag, ..] = source.tokens_in(item.lines.clone()) else { return None };
    let at = case.code.get(&file)?.item_at(line)?.lines.start;
    let new = vec![format!("typedef {} {} {name};", kind.text, tag.text)];
    (keyword.is(&["typedef"]) && kind.is(&["struct", "union"]) && tag.is_name()).then_some(Edit {
        file,
        lines: at..at,
        new,
    })
}

/// For a header that one file includes twice.
fn guard(case: &Case, said: &Diagnostic) -> Option<Edit> {
    let (file, _) = case.code.line(said.file.as_deref(), said.line)?;
    let is_open = work::count(case.code.get(&file)?.tokens.get(..3)?, &["ifndef", "once"]) == 0;
    (is_open && file.ends_with(".h") && said.is_a_redefinition()).then(|| Edit {
        file,
        lines: 0..0,
        new: vec!["#pragma once".into()],
    })
}

/// For a name that is used before it is known: its header, or else its function's own head.
fn declaration(case: &Case, said: &Diagnostic) -> Option<Edit> {
    let (name, (file, line)) = (said.undeclared_name()?, case.code.line(said.file.as_deref(), said.line)?);
    let own = case.code.get(&file)?;
    let declaring = || case.code.declaring(name);
    if own.is_assembly {
        let at = own.tokens.first()?.line;
        return Some(Edit { file, lines: at..at, new: vec![format!("extern {name}")] });
    }
    let header = declaring().find(|(other, ..)| other.ends_with(".h") && *other != file);
    let header = header.map(|(header, ..)| format!("\"{}\"", header.rsplit('/').next().unwrap_or(header)));
    let (at, new) = match header.or_else(|| standard_header(name).map(|header| format!("<{header}>"))) {
        Some(header) => (own.line_for_an_include(line), format!("#include {header}")),
        None => {
            let (_, source, function) =
                declaring().find(|(_, source, item)| item.is_function && !source.is_assembly)?;
            let (head, _) = source.text[source.span(function.lines.clone())].split_once('{')?;
            (own.item_at(line)?.lines.start, format!("{};", Vec::from_iter(head.split_whitespace()).join(" ")))
        }
    };
    Some(Edit { file, lines: at..at, new: vec![new] })
}

/// Of those that a compiler brings even without a C library.
fn standard_header(name: &str) -> Option<&'static str> {
    match name {
        "size_t" | "ptrdiff_t" | "NULL" | "offsetof" => Some("stddef.h"),
        "bool" | "true" | "false" => Some("stdbool.h"),
        "va_list" | "va_start" | "va_arg" | "va_end" => Some("stdarg.h"),
        _ => (name.trim_start_matches('u').starts_with("int") && name.ends_with("_t")).then_some("stdint.h"),
    }
}

/// For a label of assembly, which a macro may have made of the name.
fn global((file, source): (&str, &Source), name: &str) -> Option<Edit> {
    let labelled = source.items.iter().find(|item| item.names == [name]).map(|item| item.lines.start);
    let line = labelled.or(source.tokens.iter().find(|token| token.text == name).map(|token| token.line))?;
    let is_nasm = !source.tokens.windows(2).any(|pair| pair[0].is(&["."]) && pair[1].is(&["globl", "global"]));
    let new = vec![format!("{} {name}", if is_nasm { "global" } else { ".globl" })];
    source.is_assembly.then(|| Edit { file: file.into(), lines: line..line, new })
}

fn exported(file: &str, source: &Source, item: &Item) -> Option<Edit> {
    let line = item.lines.start;
    if file.ends_with(".h") && source.tokens_at(line)[0].is(&["inline"]) {
        return Some(Edit::prefixing(file, source, item, "static"));
    }
    let pair = source.tokens_at(line).windows(2).find(|pair| pair[0].is(&["static", "inline"]))?;
    Some(Edit::respelling(file, source, line, &[(pair[0].offset..pair[1].offset, "")]))
}

/// Whether a function that nobody declares or calls shares a word with one that is declared and nowhere defined.
fn is_meant_by(case: &Case, function: &Item, name: &str, missed: &str) -> bool {
    let shares_a_word = name.split('_').any(|word| word.len() > 2 && missed.split('_').any(|other| other == word));
    let mut namesakes = case.code.declaring(missed);
    let mut is_declared = || match namesakes.next() {
        Some((_, source, item)) => source.is_prototype(item) && namesakes.all(|(.., item)| !item.is_function),
        None => case.code.files().any(|(_, own)| own.is_assembly && work::count(&own.tokens, &[missed]) > 0),
    };
    function.is_function && shares_a_word && case.code.mentions(name) == 1 && is_declared()
}

/// Only a name that no other file knows, and that is clearly the one that was meant: `inb` is no misspelt `inw`.
fn renamed(case: &Case, file: &str, item: &Item, missed: &str) -> Option<Edit> {
    let (name, letters) = (item.names.last()?.as_str(), |name: &str| name.to_lowercase().replace('_', ""));
    let is_alike = letters(name) == letters(missed) || is_meant_by(case, item, name, missed);
    let knows = |source: &Source| source.tokens.iter().any(|token| token.text == name);
    let is_own = is_alike && case.code.files().all(|(other, source)| other == file || !knows(source));
    let source = case.code.get(file).filter(|_| is_own)?;
    let uses = Vec::from_iter(source.tokens.iter().filter(|token| token.text == name));
    let (lines, mut text) = (uses.first()?.line..uses.last()?.line + 1, source.text.clone());
    uses.iter().rev().for_each(|token| text.replace_range(token.extent(), missed));
    let new = text.lines().skip(lines.start).take(lines.len()).map(str::to_owned).collect();
    Some(Edit { file: file.into(), lines, new })
}
