//! Failing code that is left as it is, while other code takes its place.

use super::case::Case;
use super::code::{self, Code};
use super::source::{Item, Source};
use super::work;
use crate::project::{Project, Revision};

/// Why the change is no mend, to follow "because".
pub(super) fn find(project: &dyn Project, case: &Case, code: &Code, revision: &Revision) -> Option<String> {
    another_kernel(project, case, revision)
        .or_else(|| second_definition(case, code))
        .or_else(|| work_put_aside(case, code))
}

fn another_kernel(project: &dyn Project, case: &Case, revision: &Revision) -> Option<String> {
    let (old, new) = (project.roots(&case.revision), project.roots(revision));
    let first = old.first().filter(|_| !old.iter().any(|root| new.contains(root)))?;
    Some(format!("it builds another kernel in the place of {first}"))
}

/// The items of the files of C that have changed.
fn changed_items<'a>(case: &'a Case, code: &'a Code) -> impl Iterator<Item = (&'a str, &'a Source, &'a Item)> {
    let changed = Vec::from_iter(case.code.changed(code).map(|(file, ..)| file));
    code.items().filter(move |(file, source, _)| !source.is_assembly && changed.contains(file))
}

/// A function or a macro, with which a linker needs nothing of the file that has the real function.
fn second_definition(case: &Case, code: &Code) -> Option<String> {
    let written = code.edits_to(&case.code);
    let has = |source: &Source, item: &Item, word| work::count(source.tokens_at(item.lines.start), &[word]) > 0;
    let defines = |source: &Source, item: &Item| item.is_function || has(source, item, "define");
    changed_items(case, code).filter(|(_, source, item)| defines(source, item)).find_map(|(file, _, item)| {
        let name = item.names.last()?;
        let is_new = !case.code.declaring(name).any(|(own, source, item)| own == file && defines(source, item))
            && code::replaces(&written, file, item.lines.start)
            && !case.misses(name);
        let mut others = code.declaring(name).filter(|(other, _, item)| *other != file && item.is_function);
        let (other, ..) = others.find(|(_, source, item)| is_new && !has(source, item, "static"))?;
        Some(format!("it puts another `{name}` in the place of that in {other}"))
    })
}

/// Old lines, in a function with a new name that nothing uses or misses.
fn work_put_aside(case: &Case, code: &Code) -> Option<String> {
    let written = code.edits_to(&case.code);
    changed_items(case, code).filter(|(.., item)| item.is_function).find_map(|(file, source, function)| {
        let name = function.names.last()?;
        let is_old_work =
            |line: usize| work::heart(source.tokens_at(line)).is_some() && !code::replaces(&written, file, line);
        let is_unused = case.code.mentions(name) == 0 && code.mentions(name) == 1 && !case.misses(name);
        (is_unused && function.lines.clone().any(is_old_work))
            .then(|| format!("it leaves work in `{name}`, which is unused"))
    })
}
