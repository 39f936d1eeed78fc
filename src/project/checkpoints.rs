//! Numbered copies of the sources. Each content is stored once, and a checkpoint is a small list that names it.
//!
//! In a tree the list holds only the files that its run has touched. Any other file was then as the next checkpoint
//! that lists it says, or else as it is now.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::sources::{MAX_ASSET_BYTES, is_source};
use super::workspace::Workspace;
use super::{Project, Selection, SourceName, Sources};
use crate::base::error::{refusal, refuse};
use crate::base::text;

const FOLDER: &str = ".maraging/checkpoints";
const CONTENTS: &str = ".maraging/checkpoints/contents";
/// Version 1 is of `os/` and version 2 of a tree. Both lack embedded files and `ours`.
const FORMAT_VERSION: u32 = 3;
/// Stands for the fingerprint of a tree's file that was not there.
const ABSENT: &str = "";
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
    pub(super) roots: Selection,
    /// Each source's name and fingerprint.
    pub(crate) files: BTreeMap<String, String>,
    /// Those that were as this program had left them. The others were the user's work.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    ours: Option<BTreeSet<String>>,
}

impl Checkpoint {
    pub(super) fn is_of_tree(&self) -> bool {
        self.roots == Selection::Project
    }

    /// The files that differ from those of the checkpoint before.
    pub(crate) fn changed_since(&self, previous: Option<&Self>) -> Vec<&str> {
        let is_new = |&(name, content): &(&String, &String)| match previous.and_then(|old| old.files.get(name)) {
            Some(earlier) => earlier != content,
            // A tree's file is first listed as it was before its first change.
            None => !self.is_of_tree(),
        };
        self.files.iter().filter(is_new).map(|(name, _)| name.as_str()).collect()
    }

    /// `None` if its version does not say.
    fn is_ours(&self, name: &str) -> Option<bool> {
        Some(self.ours.as_ref()?.contains(name))
    }
}

/// Who restores. The model's reach is that of its other tools, and it undoes no edit of the user's.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Author {
    User,
    Model,
}

/// What is done to one file. `None` is no file.
pub(crate) struct Change {
    pub(crate) name: String,
    pub(crate) before: Option<Vec<u8>>,
    pub(crate) after: Option<Vec<u8>>,
    /// `after` is no work of the user's.
    pub(crate) is_ours: bool,
}

/// The numbers of a workspace's checkpoints, in rising order.
pub(crate) fn numbers(workspace: &Workspace) -> Result<BTreeSet<u32>> {
    Ok(workspace.names(FOLDER)?.iter().filter_map(|name| name.strip_suffix(".json")?.parse().ok()).collect())
}

pub(crate) fn get(workspace: &Workspace, number: u32) -> Result<Checkpoint> {
    let Some(bytes) = workspace.get(FOLDER, &format!("{number}.json"), MAX_LIST_BYTES)? else {
        match numbers(workspace)?.last() {
            None => refuse!("there are no checkpoints yet; a run saves one at each build"),
            Some(highest) => refuse!("there is no checkpoint {number}; the last is {highest}"),
        }
    };
    let damaged = |error| refusal!("checkpoint {number} is damaged ({error}); choose another");
    let stored: serde_json::Value = serde_json::from_slice(&bytes).map_err(damaged)?;
    if stored["version"].as_u64() > Some(FORMAT_VERSION.into()) {
        refuse!("checkpoint {number} was saved by a newer maraging-loop; upgrade to restore it");
    }
    Ok(Checkpoint { number, ..serde_json::from_value(stored).map_err(damaged)? })
}

/// Whoever saves holds the workspace's lock.
pub(crate) struct Checkpoints {
    project: Rc<dyn Project>,
    highest: u32,
    /// `None` if the last is of the other kind of project.
    last: Option<Checkpoint>,
}

impl Checkpoints {
    pub(crate) fn open(project: &Rc<dyn Project>) -> Result<Self> {
        let highest = numbers(project.workspace())?.last().copied().unwrap_or(0);
        let last = get(project.workspace(), highest).ok().filter(|last| last.is_of_tree() != project.is_flat());
        Ok(Self { project: project.clone(), highest, last })
    }

    pub(super) fn last(&self) -> Option<&Checkpoint> {
        self.last.as_ref()
    }

    pub(super) fn get(&self, number: u32) -> Result<Checkpoint> {
        get(self.project.workspace(), number)
    }

    /// Whether the last checkpoint holds the code of `os/` as it is now.
    pub(super) fn is_up_to_date(&self) -> Result<bool> {
        let code = |files: &BTreeMap<String, String>| {
            files.clone().into_iter().filter(|(name, _)| is_source(name)).collect::<Vec<_>>()
        };
        let now = code(&self.fingerprints(&self.sources()?));
        Ok(self.last.as_ref().is_some_and(|last| code(&last.files) == now))
    }

    /// The files that a checkpoint would hold now.
    pub(super) fn sources(&self) -> Result<Sources> {
        self.project.sources(&self.touched().collect::<Vec<_>>())
    }

    /// Returns the number of a checkpoint of the present sources: the last one, if nothing has changed.
    pub(super) fn save(&mut self, run: &str, roots: Selection) -> Result<u32> {
        let sources = self.sources()?;
        let files = self.fingerprints(&sources);
        if let Some(last) = self.last.as_ref().filter(|last| last.files == files && last.roots == roots) {
            return Ok(last.number);
        }
        sources.files().try_for_each(|(_, bytes)| self.keep(bytes))?;
        let mut ours = BTreeSet::new();
        for name in files.keys() {
            ours.extend(self.project.is_our_doing(name, sources.bytes(name))?.then(|| name.clone()));
        }
        self.add(run, roots, files, ours)
    }

    /// The checkpoint at which this run found the tree, unless another has come between. Then it is a new one.
    pub(super) fn begin_tree(&mut self, run: &str) -> Result<u32> {
        let of_run = self.down_to(0)?.take_while(|found| found.run == run).last();
        match of_run.filter(|_| self.last.is_some()) {
            Some(first) => Ok(first.number),
            None => self.add(run, Selection::Project, BTreeMap::new(), BTreeSet::new()),
        }
    }

    /// Notes that the last checkpoint built and ran without a crash.
    pub(super) fn mark_worked(&mut self) -> Result<()> {
        match self.last.clone() {
            Some(last) if !last.worked => self.store(Checkpoint { worked: true, ..last }),
            _ => Ok(()),
        }
    }

    /// What restoring would do. Everything is read and verified here, so a damaged checkpoint changes nothing.
    pub(super) fn changes(&self, checkpoint: &Checkpoint, author: Author) -> Result<Vec<Change>> {
        if checkpoint.is_of_tree() == self.project.is_flat() {
            refuse!("checkpoint {} is of another build than this run's; choose another", checkpoint.number);
        }
        let (project, mut changes) = (&self.project, Vec::new());
        for (name, (wanted, is_ours)) in self.state_at(checkpoint, author)? {
            project.check_name(&name)?;
            let is_writable = || project.source_name(&name).is_ok_and(|real| real == SourceName(name.clone()));
            if author == Author::Model && !is_writable() {
                continue;
            }
            let before = project.source_bytes(&name)?;
            let after = self.content(checkpoint, &name, &wanted)?;
            if before != after && (author == Author::User || project.is_our_doing(&name, before.as_deref())?) {
                changes.push(Change { name, before, after, is_ours });
            }
        }
        Ok(changes)
    }

    /// Puts a checkpoint back for the user. Returns the files that changed, and the checkpoint that undoes it.
    pub(crate) fn restore(&mut self, checkpoint: &Checkpoint, run: &str) -> Result<(Vec<String>, u32)> {
        let changes = self.changes(checkpoint, Author::User)?;
        let previous = self.save(run, self.last.as_ref().unwrap_or(checkpoint).roots.clone())?;
        for change in &changes {
            self.apply(change, run)?;
        }
        // The last checkpoint tells the next run which file is the kernel.
        self.save(run, checkpoint.roots.clone())?;
        if checkpoint.worked {
            self.mark_worked()?;
        }
        Ok((changes.into_iter().map(|change| change.name).collect(), previous))
    }

    /// Returns where the user's version was kept, if one was replaced.
    pub(super) fn apply(&mut self, change: &Change, run: &str) -> Result<Option<String>> {
        self.track(&change.name, run)?;
        self.project.adopt(&change.name, change.after.as_deref(), change.is_ours)
    }

    /// What would take all that this program has written out of a tree, and leave the user's last versions.
    pub(super) fn without_our_edits(&self) -> Result<Vec<Change>> {
        let (mut state, mut changes) = (BTreeMap::new(), Vec::new());
        for checkpoint in self.down_to(0)? {
            for (name, fingerprint) in &checkpoint.files {
                // Failing a version that is known to be the user's, the oldest.
                if state.get(name).is_none_or(|&(_, is_users): &(_, bool)| !is_users) {
                    state.insert(name.clone(), (fingerprint.clone(), checkpoint.is_ours(name) == Some(false)));
                }
            }
        }
        for (name, (wanted, _)) in state {
            let Ok(before) = self.project.check_name(&name).and_then(|()| self.project.source_bytes(&name)) else {
                continue;
            };
            let after = self.project.workspace().get(CONTENTS, &wanted, MAX_ASSET_BYTES).ok().flatten();
            if before != after && self.project.is_our_doing(&name, before.as_deref())? {
                changes.push(Change { name, before, after, is_ours: false });
            }
        }
        Ok(changes)
    }

    /// Makes sure that a checkpoint holds a file as it is, before it is changed.
    fn track(&mut self, name: &str, run: &str) -> Result<()> {
        let bytes = self.project.source_bytes(name)?;
        let is_ours = self.project.is_our_doing(name, bytes.as_deref())?;
        let now = bytes.as_ref().map_or(ABSENT.into(), |bytes| text::fingerprint([bytes]));
        match self.last.clone() {
            Some(mut last) if last.is_of_tree() && !last.files.contains_key(name) => {
                bytes.iter().try_for_each(|bytes| self.keep(bytes))?;
                last.files.insert(name.into(), now);
                last.ours.iter_mut().for_each(|ours| ours.extend(is_ours.then(|| name.to_owned())));
                self.store(last)
            }
            Some(last) if !is_ours && last.files.get(name).map_or(ABSENT, String::as_str) != now => {
                self.save(run, last.roots).map(drop)
            }
            _ => Ok(()),
        }
    }

    /// For each file that may have changed since a checkpoint: its fingerprint then, and whether it was ours.
    fn state_at(&self, checkpoint: &Checkpoint, author: Author) -> Result<BTreeMap<String, (String, bool)>> {
        let (mut state, mut users_latest) = (BTreeMap::new(), BTreeMap::new());
        if !checkpoint.is_of_tree() {
            state.extend(self.project.source_names()?.into_iter().filter_map(|name| {
                self.project.check_name(&name).and_then(|()| self.project.source_bytes(&name)).ok()?;
                Some((name, (ABSENT.to_owned(), false)))
            }));
        }
        for later in self.down_to(checkpoint.number)? {
            for (name, fingerprint) in &later.files {
                let is_ours = later.is_ours(name);
                if later.is_of_tree() || later.number == checkpoint.number {
                    state.insert(name.clone(), (fingerprint.clone(), is_ours == Some(true)));
                }
                if author == Author::Model && is_ours == Some(false) {
                    users_latest.entry(name.clone()).or_insert_with(|| (fingerprint.clone(), false));
                }
            }
        }
        state.extend(users_latest);
        Ok(state)
    }

    /// This project's checkpoints that can be read, from the last down to `lowest`.
    pub(super) fn down_to(&self, lowest: u32) -> Result<impl Iterator<Item = Checkpoint>> {
        let numbers = numbers(self.project.workspace())?.split_off(&lowest).into_iter().rev();
        let readable = numbers.filter_map(|number| self.get(number).ok());
        Ok(readable.filter(|found| found.is_of_tree() != self.project.is_flat()))
    }

    fn touched(&self) -> impl Iterator<Item = &str> {
        self.last.iter().filter(|last| last.is_of_tree()).flat_map(|last| last.files.keys().map(String::as_str))
    }

    /// A touched file that cannot be read is left out, so that no restore takes it for absent.
    fn fingerprints(&self, sources: &Sources) -> BTreeMap<String, String> {
        let gone = self.touched().filter(|name| !sources.skipped().contains_key(*name));
        let there = sources.files().map(|(name, bytes)| (name, text::fingerprint([bytes])));
        gone.map(|name| (name, ABSENT.into())).chain(there).map(|(name, content)| (name.to_owned(), content)).collect()
    }

    fn keep(&self, bytes: &[u8]) -> Result<()> {
        let (workspace, fingerprint) = (self.project.workspace(), text::fingerprint([bytes]));
        if workspace.get(CONTENTS, &fingerprint, MAX_ASSET_BYTES).ok().flatten().as_deref() != Some(bytes) {
            workspace.put(CONTENTS, &fingerprint, bytes)?;
        }
        Ok(())
    }

    fn content(&self, checkpoint: &Checkpoint, name: &str, fingerprint: &str) -> Result<Option<Vec<u8>>> {
        if fingerprint == ABSENT {
            return Ok(None);
        }
        let stored = self.project.workspace().get(CONTENTS, fingerprint, MAX_ASSET_BYTES)?;
        stored.filter(|bytes| text::fingerprint([bytes]) == fingerprint).map(Some).ok_or_else(|| {
            refusal!("checkpoint {} is damaged: its {name} is missing or changed; choose another", checkpoint.number)
        })
    }

    fn add(
        &mut self,
        run: &str,
        roots: Selection,
        files: BTreeMap<String, String>,
        ours: BTreeSet<String>,
    ) -> Result<u32> {
        let Some(number) = self.highest.checked_add(1) else {
            refuse!("{FOLDER} has no number left; move the folder away");
        };
        let (version, run, time) = (FORMAT_VERSION, run.into(), jiff::Timestamp::now());
        self.store(Checkpoint { version, number, run, time, worked: false, roots, files, ours: Some(ours) })?;
        Ok(number)
    }

    fn store(&mut self, checkpoint: Checkpoint) -> Result<()> {
        let name = format!("{}.json", checkpoint.number);
        self.project.workspace().put(FOLDER, &name, &serde_json::to_vec(&checkpoint)?)?;
        self.highest = checkpoint.number;
        self.last = Some(checkpoint);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::project::authorship::tests::flat_project;

    fn changed(checkpoints: &Checkpoints, number: u32, author: Author) -> Result<Vec<String>> {
        Ok(checkpoints.changes(&checkpoints.get(number)?, author)?.into_iter().map(|change| change.name).collect())
    }

    fn write(checkpoints: &mut Checkpoints, name: &str, text: &str) {
        let change = Change { name: name.into(), before: None, after: Some(text.into()), is_ours: true };
        checkpoints.apply(&change, "run").unwrap();
    }

    #[test]
    fn each_content_is_stored_once_and_numbers_go_on_after_reopening() {
        let (_folder, project) = flat_project();
        let numbers = ["a", "a", "b", "a"].map(|content| {
            project.workspace().put("os", "kernel.c", content.as_bytes()).unwrap();
            Checkpoints::open(&project).unwrap().save("run", Selection::Auto).unwrap()
        });
        assert_eq!(numbers, [1, 1, 2, 3]);
        assert_eq!(project.workspace().names(CONTENTS).unwrap().len(), 2);
    }

    #[test]
    fn the_model_restores_only_what_it_could_have_written() {
        let (_folder, project) = flat_project();
        let (workspace, mut checkpoints) = (project.workspace(), Checkpoints::open(&project).unwrap());
        workspace.put("os", "linker.ld", b"old").unwrap();
        checkpoints.save("run", Selection::Auto).unwrap();
        workspace.put("os", "linker.ld", b"new").unwrap();
        workspace.put("os", "users.c", b"mine").unwrap();
        write(&mut checkpoints, "models.c", "x");
        assert_eq!(changed(&checkpoints, 1, Author::Model).unwrap(), ["models.c"]);
        assert_eq!(changed(&checkpoints, 1, Author::User).unwrap(), ["linker.ld", "models.c", "users.c"]);
    }

    #[test]
    fn the_model_goes_back_no_further_than_the_users_last_edit() {
        let (_folder, project) = flat_project();
        let (workspace, mut checkpoints) = (project.workspace(), Checkpoints::open(&project).unwrap());
        ["a.c", "b.c", "c.c"].iter().for_each(|name| workspace.put("os", name, b"start").unwrap());
        checkpoints.save("run", Selection::Auto).unwrap();
        workspace.put("os", "a.c", b"user").unwrap();
        write(&mut checkpoints, "a.c", "model");
        workspace.put("os", "b.c", b"user").unwrap();
        workspace.remove("os", "c.c").unwrap();
        let changes = checkpoints.changes(&checkpoints.get(1).unwrap(), Author::Model).unwrap();
        let done: Vec<_> = changes.iter().map(|change| (change.name.as_str(), change.after.as_deref())).collect();
        assert_eq!(done, [("a.c", Some(&b"user"[..]))]);
    }

    #[test]
    fn an_embedded_file_comes_back_and_is_never_removed() {
        let (_folder, project) = flat_project();
        let (workspace, mut checkpoints) = (project.workspace(), Checkpoints::open(&project).unwrap());
        workspace.put("os", "kernel.c", br#"__asm__(".incbin \"font.bin\""); /* "logo.bin" */"#).unwrap();
        workspace.put("os", "font.bin", b"\0first").unwrap();
        checkpoints.save("run", Selection::Auto).unwrap();
        ["font.bin", "logo.bin"].iter().for_each(|name| workspace.put("os", name, b"\0second").unwrap());
        assert_eq!(checkpoints.restore(&checkpoints.get(1).unwrap(), "run").unwrap(), (vec!["font.bin".into()], 2));
        assert_eq!(project.source_bytes("font.bin").unwrap().unwrap(), b"\0first");
    }

    #[test]
    fn a_damaged_or_newer_checkpoint_is_refused() {
        let (_folder, project) = flat_project();
        let (workspace, mut checkpoints) = (project.workspace(), Checkpoints::open(&project).unwrap());
        workspace.put("os", "kernel.c", b"a").unwrap();
        checkpoints.save("run", Selection::Auto).unwrap();
        let list = String::from_utf8(workspace.get(FOLDER, "1.json", 1000).unwrap().unwrap()).unwrap();
        workspace.put(CONTENTS, &text::fingerprint(["a"]), b"b").unwrap();
        workspace.put(FOLDER, "2.json", br#"{"version": 4}"#).unwrap();
        workspace.put(FOLDER, "3.json", list.replace("kernel.c", "../kernel.c").as_bytes()).unwrap();
        workspace.put(FOLDER, "4.json", b"{").unwrap();
        for (number, cause) in [(1, "missing or changed"), (2, "newer"), (3, "is a path"), (4, "damaged")] {
            assert!(changed(&checkpoints, number, Author::User).unwrap_err().to_string().contains(cause), "{cause}");
        }
    }
}
