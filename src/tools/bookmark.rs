//! What the tools must still know when a run is resumed, and the undoing of a reply that was cut short.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use crate::llm::ToolCall;
use crate::text;
use crate::workspace::{STATE, SourceName, Workspace};

const FILE: &str = "tools.json";
const FORMAT_VERSION: u32 = 1;
const MAX_BYTES: usize = 64 << 20;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Bookmark {
    version: u32,
    run: String,
    thought: bool,
    last_good: Option<u32>,
    /// The fingerprint of the calls that made `edited`.
    reply: String,
    edited: BTreeMap<String, Edited>,
    /// No reply has run since this was read, so the next one may be a repeat.
    #[serde(skip)]
    just_opened: bool,
}

#[derive(Serialize, Deserialize)]
struct Edited {
    before: String,
    /// The fingerprint of the file after each edit.
    after: Vec<String>,
}

impl Bookmark {
    /// One that is damaged, or another run's, is as good as none.
    pub(super) fn open(workspace: &Workspace, run: &str) -> Result<Self> {
        let stored = workspace.get(STATE, FILE, MAX_BYTES).ok().flatten().unwrap_or_default();
        let stored: Self = serde_json::from_slice(&stored).unwrap_or_default();
        if stored.version > FORMAT_VERSION {
            bail!("{STATE}/{FILE} was written by a newer maraging-loop. Upgrade, or remove the file.");
        }
        let kept = if stored.run == run { stored } else { Self::default() };
        Ok(Self { version: FORMAT_VERSION, run: run.to_owned(), just_opened: true, ..kept })
    }

    /// An edit made twice is not the same as one made once, so a repeated reply starts from the files as it
    /// first found them. A file that the user has changed since stays as it is.
    pub(super) fn start_reply(&mut self, workspace: &Workspace, calls: &[ToolCall]) -> Result<()> {
        let reply = text::fingerprint([serde_json::to_vec(calls)?]);
        let edited = std::mem::take(&mut self.edited);
        if std::mem::take(&mut self.just_opened) && reply == self.reply {
            for (name, Edited { before, after }) in &edited {
                if workspace.read(name).ok().flatten().is_some_and(|now| after.contains(&text::fingerprint([now]))) {
                    workspace.write(&SourceName::parse(name)?, before)?;
                }
            }
        }
        self.reply = reply;
        if edited.is_empty() { Ok(()) } else { self.save(workspace) }
    }

    /// Call it before the file is written.
    pub(super) fn note_edit(&mut self, workspace: &Workspace, name: &str, before: &str, after: &str) -> Result<()> {
        let first = || Edited { before: before.to_owned(), after: Vec::new() };
        self.edited.entry(name.to_owned()).or_insert_with(first).after.push(text::fingerprint([after]));
        self.save(workspace)
    }

    pub(super) fn has_thought(&self) -> bool {
        self.thought
    }

    pub(super) fn note_thought(&mut self, workspace: &Workspace) -> Result<()> {
        if std::mem::replace(&mut self.thought, true) { Ok(()) } else { self.save(workspace) }
    }

    pub(super) fn last_good(&self) -> Option<u32> {
        self.last_good
    }

    pub(super) fn note_good(&mut self, workspace: &Workspace, checkpoint: u32) -> Result<()> {
        if self.last_good.replace(checkpoint) == Some(checkpoint) { Ok(()) } else { self.save(workspace) }
    }

    fn save(&self, workspace: &Workspace) -> Result<()> {
        workspace.put(STATE, FILE, &serde_json::to_vec(self)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Edits `a` to `ab`, lets `meanwhile` happen, and starts the same reply again as `run`.
    fn after_repeat(meanwhile: Option<&str>, run: &str) -> String {
        let folder = tempfile::tempdir().unwrap();
        let workspace = Workspace::open(folder.path()).unwrap();
        let calls = [ToolCall { id: "1".into(), name: "edit_file".into(), arguments: 0.into(), problem: None }];
        let mut first = Bookmark::open(&workspace, "run").unwrap();
        first.start_reply(&workspace, &calls).unwrap();
        first.note_edit(&workspace, "k.c", "a", "ab").unwrap();
        workspace.put("os", "k.c", meanwhile.unwrap_or("ab").as_bytes()).unwrap();
        Bookmark::open(&workspace, run).unwrap().start_reply(&workspace, &calls).unwrap();
        workspace.read("k.c").unwrap().unwrap()
    }

    #[test]
    fn only_a_repeated_reply_is_undone_and_never_over_the_users_edit() {
        assert_eq!(after_repeat(None, "run"), "a");
        assert_eq!(after_repeat(Some("mine"), "run"), "mine");
        assert_eq!(after_repeat(None, "another run"), "ab");
    }
}
