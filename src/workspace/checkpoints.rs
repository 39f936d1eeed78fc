//! Numbered copies of the sources. Each content is stored once, and a checkpoint is a small list that names it.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{MAX_SOURCE_BYTES, Selection, SourceName, Workspace, name};
use crate::error::{Refusal, refusal, refuse};
use crate::text;

const FOLDER: &str = ".maraging/checkpoints";
const CONTENTS: &str = ".maraging/checkpoints/contents";
const FORMAT_VERSION: u32 = 1;
const MAX_LIST_BYTES: usize = 1 << 20;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Checkpoint {
    version: u32,
    pub(crate) number: u32,
    pub(crate) run: String,
    pub(crate) time: jiff::Timestamp,
    /// It built, and ran without a crash.
    pub(crate) worked: bool,
    /// The files that the build started from.
    pub(crate) roots: Selection,
    /// Each source's name and fingerprint.
    pub(crate) files: BTreeMap<String, String>,
}

/// Who restores. The model's reach is that of its other tools: `.c` and `.h` files, and it removes only its own.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Author {
    User,
    Model,
}

/// What a restore does to one file. `None` is no file.
pub(crate) struct Change {
    pub(crate) name: String,
    pub(crate) before: Option<Vec<u8>>,
    pub(crate) after: Option<Vec<u8>>,
}

/// Whoever saves holds the workspace's lock.
pub(crate) struct Checkpoints {
    workspace: Workspace,
    highest: u32,
    last: Option<Checkpoint>,
}

impl Checkpoints {
    pub(crate) fn open(workspace: &Workspace) -> Result<Self> {
        let mut checkpoints = Self { workspace: workspace.clone(), highest: 0, last: None };
        checkpoints.highest = checkpoints.numbers()?.last().copied().unwrap_or(0);
        checkpoints.last = checkpoints.get(checkpoints.highest).ok();
        Ok(checkpoints)
    }

    /// In rising order.
    pub(crate) fn numbers(&self) -> Result<BTreeSet<u32>> {
        let names = self.workspace.names(FOLDER)?;
        Ok(names.iter().filter_map(|name| name.strip_suffix(".json")?.parse().ok()).collect())
    }

    pub(crate) fn last(&self) -> Option<&Checkpoint> {
        self.last.as_ref()
    }

    pub(crate) fn get(&self, number: u32) -> Result<Checkpoint> {
        let Some(bytes) = self.workspace.get(FOLDER, &format!("{number}.json"), MAX_LIST_BYTES)? else {
            match self.highest {
                0 => refuse!("there are no checkpoints yet; a run saves one at each build"),
                highest => refuse!("there is no checkpoint {number}; the last is {highest}"),
            }
        };
        let damaged = |error| refusal!("checkpoint {number} is damaged ({error}); choose another");
        let stored: serde_json::Value = serde_json::from_slice(&bytes).map_err(damaged)?;
        if stored["version"].as_u64() > Some(FORMAT_VERSION.into()) {
            refuse!("checkpoint {number} was saved by a newer maraging-loop; upgrade to restore it");
        }
        Ok(Checkpoint { number, ..serde_json::from_value(stored).map_err(damaged)? })
    }

    /// Whether the last checkpoint holds the sources as they are now.
    pub(crate) fn is_up_to_date(&self) -> Result<bool> {
        let now = fingerprints(&self.present_sources()?);
        Ok(self.last.as_ref().is_some_and(|last| last.files == now))
    }

    /// Returns the number of a checkpoint of the present sources: the last one, if nothing has changed.
    pub(crate) fn save(&mut self, run: &str, roots: Selection) -> Result<u32> {
        let sources = self.present_sources()?;
        let files = fingerprints(&sources);
        if let Some(last) = self.last.as_ref().filter(|last| last.files == files && last.roots == roots) {
            return Ok(last.number);
        }
        for (bytes, fingerprint) in sources.values().zip(files.values()) {
            if self.workspace.get(CONTENTS, fingerprint, MAX_SOURCE_BYTES).ok().flatten().as_ref() != Some(bytes) {
                self.workspace.put(CONTENTS, fingerprint, bytes)?;
            }
        }
        let Some(number) = self.highest.checked_add(1) else {
            refuse!("{FOLDER} has no number left; move the folder away");
        };
        let time = jiff::Timestamp::now();
        self.store(Checkpoint { version: FORMAT_VERSION, number, run: run.into(), time, worked: false, roots, files })?;
        Ok(number)
    }

    /// Notes that the last checkpoint built and ran without a crash.
    pub(crate) fn mark_worked(&mut self) -> Result<()> {
        match self.last.clone() {
            Some(last) if !last.worked => self.store(Checkpoint { worked: true, ..last }),
            _ => Ok(()),
        }
    }

    /// What restoring would do. Everything is read and verified here, so a damaged checkpoint changes nothing.
    pub(crate) fn changes(&self, checkpoint: &Checkpoint, author: Author) -> Result<Vec<Change>> {
        let names: BTreeSet<String> =
            self.present_sources()?.into_keys().chain(checkpoint.files.keys().cloned()).collect();
        let mut changes = Vec::new();
        for name in names {
            name::check_flat(&name)?;
            let wanted = checkpoint.files.get(&name);
            let out_of_reach =
                SourceName::parse(&name).is_err() || (wanted.is_none() && self.workspace.is_users(&name)?);
            if author == Author::Model && out_of_reach {
                continue;
            }
            let before = self.workspace.get("os", &name, MAX_SOURCE_BYTES)?;
            let after = wanted.map(|fingerprint| self.content(checkpoint, &name, fingerprint)).transpose()?;
            if before != after {
                changes.push(Change { name, before, after });
            }
        }
        Ok(changes)
    }

    /// Returns where the user's version was kept, if one was replaced.
    pub(crate) fn apply(&self, change: &Change, author: Author) -> Result<Option<String>> {
        if let (Some(bytes), Author::Model) = (&change.after, author) {
            return self.workspace.replace_source(&change.name, bytes);
        }
        let kept = self.workspace.keep_original(&change.name)?;
        match &change.after {
            Some(bytes) => self.workspace.put("os", &change.name, bytes)?,
            None => self.workspace.remove("os", &change.name)?,
        }
        Ok(kept)
    }

    fn content(&self, checkpoint: &Checkpoint, name: &str, fingerprint: &str) -> Result<Vec<u8>> {
        let stored = self.workspace.get(CONTENTS, fingerprint, MAX_SOURCE_BYTES)?;
        stored.filter(|bytes| text::fingerprint([bytes]) == fingerprint).ok_or_else(|| {
            refusal!("checkpoint {} is damaged: its {name} is missing or changed; choose another", checkpoint.number)
        })
    }

    fn store(&mut self, checkpoint: Checkpoint) -> Result<()> {
        self.workspace.put(FOLDER, &format!("{}.json", checkpoint.number), &serde_json::to_vec(&checkpoint)?)?;
        self.highest = checkpoint.number;
        self.last = Some(checkpoint);
        Ok(())
    }

    /// The exact bytes of each source, without those that a build would skip too.
    fn present_sources(&self) -> Result<BTreeMap<String, Vec<u8>>> {
        let mut sources = BTreeMap::new();
        for name in self.workspace.source_names()? {
            match name::check_flat(&name).and_then(|()| self.workspace.get("os", &name, MAX_SOURCE_BYTES)) {
                Ok(Some(bytes)) => _ = sources.insert(name, bytes),
                Err(error) if !error.is::<Refusal>() => return Err(error),
                _ => {}
            }
        }
        Ok(sources)
    }
}

fn fingerprints(sources: &BTreeMap<String, Vec<u8>>) -> BTreeMap<String, String> {
    sources.iter().map(|(name, bytes)| (name.clone(), text::fingerprint([bytes]))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workspace::tests::workspace;

    fn changed(checkpoints: &Checkpoints, number: u32, author: Author) -> Result<Vec<String>> {
        Ok(checkpoints.changes(&checkpoints.get(number)?, author)?.into_iter().map(|change| change.name).collect())
    }

    #[test]
    fn each_content_is_stored_once_and_numbers_go_on_after_reopening() {
        let (_folder, workspace) = workspace();
        let numbers = ["a", "a", "b", "a"].map(|content| {
            workspace.put("os", "kernel.c", content.as_bytes()).unwrap();
            Checkpoints::open(&workspace).unwrap().save("run", Selection::Auto).unwrap()
        });
        assert_eq!(numbers, [1, 1, 2, 3]);
        assert_eq!(workspace.names(CONTENTS).unwrap().len(), 2);
    }

    #[test]
    fn the_model_restores_only_what_it_could_have_written() {
        let (_folder, workspace) = workspace();
        let mut checkpoints = Checkpoints::open(&workspace).unwrap();
        workspace.put("os", "linker.ld", b"old").unwrap();
        checkpoints.save("run", Selection::Auto).unwrap();
        workspace.put("os", "linker.ld", b"new").unwrap();
        workspace.put("os", "users.c", b"mine").unwrap();
        workspace.write(&SourceName::parse("models.c").unwrap(), "x").unwrap();
        assert_eq!(changed(&checkpoints, 1, Author::Model).unwrap(), ["models.c"]);
        assert_eq!(changed(&checkpoints, 1, Author::User).unwrap(), ["linker.ld", "models.c", "users.c"]);
    }

    #[test]
    fn a_damaged_or_newer_checkpoint_is_refused() {
        let (_folder, workspace) = workspace();
        let mut checkpoints = Checkpoints::open(&workspace).unwrap();
        workspace.put("os", "kernel.c", b"a").unwrap();
        checkpoints.save("run", Selection::Auto).unwrap();
        let list = String::from_utf8(workspace.get(FOLDER, "1.json", 1000).unwrap().unwrap()).unwrap();
        workspace.put(CONTENTS, &text::fingerprint(["a"]), b"b").unwrap();
        workspace.put(FOLDER, "2.json", br#"{"version": 2}"#).unwrap();
        workspace.put(FOLDER, "3.json", list.replace("kernel.c", "../kernel.c").as_bytes()).unwrap();
        workspace.put(FOLDER, "4.json", b"{").unwrap();
        for (number, cause) in [(1, "missing or changed"), (2, "newer"), (3, "is a path"), (4, "damaged")] {
            assert!(changed(&checkpoints, number, Author::User).unwrap_err().to_string().contains(cause), "{cause}");
        }
    }
}
