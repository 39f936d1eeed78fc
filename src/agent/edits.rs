//! Tells the user's edits from the model's, and makes a half-run reply safe to run again.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::state::{Change, Changed, Turn};
use super::{Agent, prompts};
use crate::journal::run_folder;
use crate::text;
use crate::workspace::SourceName;

/// Beside the journal. It is replaced at each reply, where the journal would grow by a file each time.
const UNDO_FILE: &str = "undo.json";
const UNDO_VERSION: u32 = 1;
const MAX_UNDO_BYTES: usize = 64 << 20;

/// The files that a reply names, as they were before its calls ran.
#[derive(Serialize, Deserialize)]
struct Undo {
    version: u32,
    files: BTreeMap<String, String>,
}

impl Agent {
    /// The sources that are not as the model knows them.
    fn changed_sources(&self) -> Result<Changed> {
        let texts = self
            .workspace
            .sources()?
            .texts()
            .map(|(name, text)| (name.to_owned(), text.to_owned()))
            .collect::<BTreeMap<_, _>>();
        let names: BTreeSet<_> = texts.keys().chain(self.state.sources.keys()).collect();
        let now = names.into_iter().map(|name| (name.clone(), texts.get(name).map(|text| text::fingerprint([text]))));
        Ok(now.filter(|(name, fingerprint)| self.state.sources.get(name) != fingerprint.as_ref()).collect())
    }

    pub(super) fn note_sources(&mut self) -> Result<()> {
        self.commit(Change::Sources(self.changed_sources()?))
    }

    /// No call is running, so whatever has changed is the user's doing.
    pub(super) fn mention_edits(&mut self) -> Result<()> {
        let changed = self.changed_sources()?;
        if changed.is_empty() {
            return Ok(());
        }
        let kernel =
            if self.state.has_claimed { self.unseen_kernel(self.state.history.messages())? } else { String::new() };
        self.commit(Change::Told(prompts::paragraphs([self.announce_edits(&changed)?, kernel])))?;
        self.commit(Change::Sources(changed))
    }

    fn announce_edits(&self, changed: &Changed) -> Result<String> {
        let names: Vec<_> = changed.keys().cloned().collect();
        self.events.inform(format!("The model is told that you changed {}.", names.join(", ")))?;
        Ok(prompts::edited(&names))
    }

    /// Stores a reply for good before any of its calls runs. One about a file that the user changed while the model
    /// was writing it is dropped.
    pub(super) fn accept(&mut self, mut turn: Turn) -> Result<()> {
        let arguments = turn.calls.iter().flat_map(|call| call.arguments.as_object().into_iter().flatten());
        let named: BTreeSet<_> = arguments.filter_map(|(_, value)| value.as_str()?.trim().rsplit('/').next()).collect();
        let changed = self.changed_sources()?;
        if changed.keys().any(|name| named.contains(name.as_str())) {
            return self.events.inform("The reply is dropped, because a file that it names has changed meanwhile.");
        }
        let mut files = self
            .workspace
            .sources()?
            .texts()
            .map(|(name, text)| (name.to_owned(), text.to_owned()))
            .collect::<BTreeMap<_, _>>();
        files.retain(|name, _| named.contains(name.as_str()));
        let undo = serde_json::to_vec(&Undo { version: UNDO_VERSION, files })?;
        self.workspace.put(&run_folder(self.journal.run()), UNDO_FILE, &undo)?;
        if !changed.is_empty() {
            turn.advice = prompts::paragraphs([turn.advice, self.announce_edits(&changed)?]);
            self.commit(Change::Sources(changed))?;
        }
        self.commit(Change::Replied(turn))?;
        self.journal.sync()
    }

    /// Readies the reply that was running when the last sitting ended: it is run again from the files that it began
    /// with, unless that would undo the user's work.
    pub(super) fn recover_turn(&mut self) -> Result<()> {
        let Some(turn) = self.state.unanswered.clone() else { return Ok(()) };
        for (name, fingerprint) in self.changed_sources()? {
            if !self.state.calls_may_have_written || fingerprint.is_none() || self.workspace.is_users(&name)? {
                return self.abandon_turn(prompts::OVERTAKEN);
            }
        }
        self.commit(Change::Replied(turn))?;
        for (name, content) in self.files_before_the_turn()? {
            if let Ok(name) = SourceName::parse(&name)
                && self.workspace.read(name.as_str())?.is_some_and(|now| now != content)
            {
                self.workspace.write(&name, &content)?;
            }
        }
        Ok(())
    }

    fn files_before_the_turn(&self) -> Result<BTreeMap<String, String>> {
        let bytes = self.workspace.get(&run_folder(self.journal.run()), UNDO_FILE, MAX_UNDO_BYTES)?;
        let undo = bytes.and_then(|bytes| serde_json::from_slice::<Undo>(&bytes).ok());
        let undo = undo.filter(|undo| undo.version == UNDO_VERSION && !self.config.freeze_sources);
        Ok(undo.map(|undo| undo.files).unwrap_or_default())
    }
}
