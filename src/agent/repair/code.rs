//! All the code of one kernel, and edits to it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use anyhow::Result;
use similar::{Algorithm, DiffTag};

use super::source::{self, Item, Source, Token};
use crate::base::text;
use crate::lab::observation::Location;
use crate::project::{self, Project, Revision};

/// Of a larger tree, only this much is read besides the files that the failure touches.
const MOST_BYTES: usize = 4 << 20;

/// A file, and a line of it from 0.
pub(super) type Line = (String, usize);

/// Cheap to clone.
#[derive(Clone, Debug, Default)]
pub(super) struct Code(BTreeMap<String, Rc<Source>>);

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Edit {
    pub(super) file: String,
    /// Those that `new` takes the place of. Empty for an insertion.
    pub(super) lines: Range<usize>,
    pub(super) new: Vec<String>,
}

impl Edit {
    pub(super) fn prefixing(file: &str, source: &Source, item: &Item, word: &str) -> Self {
        let line = item.lines.start;
        let start = source.tokens_at(line)[0].offset;
        Self::respelling(file, source, line, &[(start..start, &format!("{word} "))])
    }

    /// Puts texts in the place of parts of one line, which come in their order and count from the file's start.
    pub(super) fn respelling(file: &str, source: &Source, line: usize, changes: &[(Range<usize>, &str)]) -> Self {
        let (start, mut text) = (source.span(line..line + 1).start, source.lines[line].clone());
        changes.iter().rev().for_each(|(at, new)| text.replace_range(at.start - start..at.end - start, new));
        Self { file: file.into(), lines: line..line + 1, new: vec![text] }
    }
}

impl Code {
    /// The open code of a revision.
    pub(super) fn of(project: &dyn Project, at: &Revision, is_touched: impl Fn(&str) -> bool) -> Result<Self> {
        let (mut names, mut code, mut bytes) = (project.source_names()?, Self::default(), 0);
        names.retain(|name| project::is_code(name) && !at.lacks(name));
        names.sort_by_key(|name| (!is_touched(name), !name.ends_with(".h")));
        for name in names {
            let own = at.sources.text(&name).map(str::to_owned);
            let is_wanted = bytes < MOST_BYTES || is_touched(&name);
            if let Some(text) = own.or_else(|| is_wanted.then(|| project.read(&name).ok()?).flatten()) {
                bytes += text.len();
                code.put(&name, &text);
            }
        }
        Ok(code)
    }

    pub(super) fn put(&mut self, name: &str, text: &str) {
        if self.get(name).is_none_or(|known| known.text != text) {
            self.0.insert(name.into(), Rc::new(Source::new(name, text)));
        }
    }

    pub(super) fn get(&self, name: &str) -> Option<&Source> {
        self.0.get(name).map(Rc::as_ref)
    }

    pub(super) fn files(&self) -> impl Iterator<Item = (&str, &Source)> {
        self.0.iter().map(|(name, source)| (name.as_str(), source.as_ref()))
    }

    pub(super) fn items(&self) -> impl Iterator<Item = (&str, &Source, &Item)> {
        self.files().flat_map(|(name, source)| source.items.iter().map(move |item| (name, source, item)))
    }

    pub(super) fn declaring<'a>(&'a self, name: &'a str) -> impl Iterator<Item = (&'a str, &'a Source, &'a Item)> {
        self.items().filter(move |(.., item)| item.names.iter().any(|known| known == name))
    }

    pub(super) fn mentions(&self, name: &str) -> usize {
        self.files().flat_map(|(_, source)| &source.tokens).filter(|token| token.text == name).count()
    }

    /// The line that a compiler or the debug information means, which may know only the end of its path.
    pub(super) fn line(&self, file: Option<&str>, number: Option<u32>) -> Option<Line> {
        let (file, line) = (file?, (number? as usize).checked_sub(1)?);
        let mut namesakes = self.0.keys().filter(|name| std::path::Path::new(name).ends_with(file));
        let name = self.0.get_key_value(file).map(|(name, _)| name).or_else(|| namesakes.next())?;
        Some((name.clone(), line.min(self.0[name].lines.len().checked_sub(1)?)))
    }

    pub(super) fn line_of(&self, location: &Location) -> Option<Line> {
        self.line(location.file.as_deref(), location.line)
    }

    /// Edits of one file must not overlap, and come in its order.
    pub(super) fn with(&self, edits: &[Edit]) -> Self {
        let mut code = self.clone();
        for edit in edits.iter().rev() {
            let source = code.get(&edit.file).cloned().unwrap_or_default();
            let (span, mut text) = (source.span(edit.lines.clone()), source.text);
            let gap = if span.start == text.len() && !text.is_empty() && !text.ends_with('\n') { "\n" } else { "" };
            text.replace_range(span, &edit.new.iter().fold(gap.to_owned(), |all, line| all + line + "\n"));
            code.put(&edit.file, &text);
        }
        code
    }

    /// The tokens that an edit takes away.
    pub(super) fn lost_by(&self, edit: &Edit) -> Vec<&Token> {
        let Some(own) = self.get(&edit.file) else { return Vec::new() };
        source::surplus(own.tokens_in(edit.lines.clone()), &source::tokens(&edit.new.join("\n"), own.is_assembly))
    }

    /// Each file that differs in `after`: its name, and both versions. One that is not there is empty.
    pub(super) fn changed<'a>(&'a self, after: &'a Self) -> impl Iterator<Item = (&'a str, Rc<Source>, Rc<Source>)> {
        let names = self.0.keys().chain(after.0.keys().filter(|name| !self.0.contains_key(*name)));
        names.filter_map(move |name| {
            let [old, new] = [self, after].map(|code| code.0.get(name).cloned().unwrap_or_default());
            (!Rc::ptr_eq(&old, &new) && old.text != new.text).then_some((name.as_str(), old, new))
        })
    }

    /// What makes `after` of this.
    pub(super) fn edits_to(&self, after: &Self) -> Vec<Edit> {
        self.changed(after).flat_map(|(name, old, new)| edits(name, &old.lines, &new.lines, 0)).collect()
    }

    /// The bytes of each file that differs in `after`. All but the changed lines stay as `at` has them.
    pub(super) fn bytes_of(
        &self,
        after: &Self,
        project: &dyn Project,
        at: &Revision,
    ) -> Result<Option<BTreeMap<String, Vec<u8>>>> {
        let mut files = BTreeMap::new();
        for (name, old, new) in self.changed(after) {
            let held = at.sources.files().find(|(held, _)| *held == name).map(|(_, bytes)| bytes.to_vec());
            let bytes = held.map_or_else(|| project.source_bytes(name), |bytes| Ok(Some(bytes)))?.unwrap_or_default();
            let ops = similar::capture_diff_slices(Algorithm::Myers, &old.lines, &new.lines);
            let mut hunks = ops.iter().rev().filter(|op| op.tag() != DiffTag::Equal);
            let is_as_read = text::decode(&bytes) == old.text;
            let spliced = hunks.try_fold(bytes, |bytes, op| {
                text::splice(&bytes, old.span(op.old_range()), &new.text[new.span(op.new_range())])
            });
            let is_as_meant = |bytes: &Vec<u8>| is_as_read && text::decode(bytes).lines().eq(&new.lines);
            let Some(bytes) = spliced.filter(is_as_meant) else { return Ok(None) };
            files.insert(name.to_owned(), bytes);
        }
        Ok(Some(files))
    }
}

/// Whether one of the edits takes the place of this line.
pub(super) fn replaces(edits: &[Edit], file: &str, line: usize) -> bool {
    edits.iter().any(|edit| edit.file == file && edit.lines.contains(&line))
}

/// What makes `new` of `old`, which begins at the line `first`. Indentation is no difference.
pub(super) fn edits(file: &str, old: &[String], new: &[String], first: usize) -> Vec<Edit> {
    let [bare_old, bare_new] = [old, new].map(|lines| Vec::from_iter(lines.iter().map(|line| line.trim())));
    let ops = similar::capture_diff_slices(Algorithm::Myers, &bare_old, &bare_new);
    let edit = |op: similar::DiffOp| Edit {
        file: file.into(),
        lines: first + op.old_range().start..first + op.old_range().end,
        new: new[op.new_range()].to_vec(),
    };
    ops.into_iter().filter(|op| op.tag() != DiffTag::Equal).map(edit).collect()
}
