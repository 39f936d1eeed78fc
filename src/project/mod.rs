//! The user's kernel: where its sources lie, how they are built, and what is kept of them.
//!
//! `open` chooses between the flat `os/` and a tree with its own build. Nothing outside this folder asks which it was.

mod authorship;
mod bookmark;
pub(crate) mod checkpoints;
mod diagnostics;
pub(crate) mod diff;
mod draft;
pub(crate) mod flat;
mod given;
mod name;
pub(crate) mod past;
mod revision;
mod rig;
mod sources;
mod tree;
pub(crate) mod workspace;

use std::rc::Rc;

use anyhow::Result;

use crate::base::config::Config;
use crate::base::error::refusal;
use crate::lab::Image;
use crate::lab::observation::Diagnostic;
use checkpoints::Checkpoint;
use workspace::Workspace;

pub(crate) use draft::Draft;
pub(crate) use name::{Language, SourceName};
pub(crate) use revision::Revision;
pub(crate) use rig::Rig;
pub(crate) use sources::{MAX_SOURCE_BYTES, Selection, Sources};
pub(crate) use tree::{Candidate, Onlooker, Proposal, build_scripts, candidates, is_code, propose, sign_of_a_kernel};

/// Holds the checks that a kernel is held to. It is closed to the model, and no build sees it.
pub(crate) const CHECKS: &str = "maraging-checks";

/// A failed build is its diagnostics, of which at least one is an error.
pub(crate) type Built<T> = std::result::Result<T, Vec<Diagnostic>>;

/// Puts a question to the user. No answer is a no.
pub(crate) type Ask = Rc<dyn Fn(&str) -> Result<bool>>;

pub(crate) trait Project {
    fn workspace(&self) -> &Workspace;

    /// The sources that are open to the model, sorted.
    fn source_names(&self) -> Result<Vec<String>>;

    /// The guard for names: that of a source which the model may write.
    fn source_name(&self, given: &str) -> Result<SourceName>;

    /// The same for a name that a stored file gives, and that the user may restore.
    fn check_name(&self, name: &str) -> Result<()>;

    /// The folder and the file of a source.
    fn place<'a>(&self, name: &'a str) -> (&'a str, &'a str);

    /// The text of an open source, or `None` if there is none.
    fn read(&self, name: &str) -> Result<Option<String>>;

    /// The bytes that a whole new text is stored as.
    fn encode(&self, _name: &SourceName, text: &str) -> Result<Vec<u8>> {
        Ok(text.into())
    }

    /// The guard for contents: refuses what the model may not write.
    fn admit(&self, _name: &SourceName, _bytes: &[u8]) -> Result<()> {
        Ok(())
    }

    /// Whether the build may run this file with these contents, so that a change needs the user's yes.
    fn build_may_execute(&self, _name: &str, _contents: [Option<&[u8]>; 2]) -> bool {
        false
    }

    /// The files that a checkpoint holds, as they are now. They include `touched`, as far as those are there.
    fn sources(&self, touched: &[&str]) -> Result<Sources>;

    /// The kernel that these sources make with all else that its build would read now.
    fn revision(&self, sources: Sources) -> Result<Revision>;

    /// Which sources to build when the model names these.
    fn select(&self, names: &[String]) -> Result<Selection>;

    /// The files that its build starts from, where the sources decide that.
    fn roots(&self, _at: &Revision) -> Vec<String> {
        Vec::new()
    }

    /// Builds without touching the user's files. Returns the image and the warnings.
    fn build(&self, at: &Revision) -> Result<Built<(Image, Vec<Diagnostic>)>>;

    /// The first error, with advice if there is any.
    fn explain(&self, errors: &[Diagnostic]) -> String {
        let advised = |error: &Diagnostic| match error.missed_flag() {
            Some(flag) => format!("{error}. The compiler has put that name in by itself. Add {flag} to its flags."),
            None => error.to_string(),
        };
        errors.first().map(advised).unwrap_or_default()
    }

    /// Puts what was last built where users look for it, if that was `at`.
    fn publish(&self, at: &Revision) -> Result<Published>;

    /// What the user should know before a goal is worked on.
    fn caution(&self) -> Option<String> {
        None
    }

    /// Whether only a build can show that the settings work.
    fn may_be_set_up_wrongly(&self) -> bool {
        false
    }

    /// The file that holds a whole kernel, if one file can.
    fn kernel_file(&self) -> Option<&'static str> {
        None
    }

    /// The names of the support library's headers.
    fn headers(&self) -> Vec<String> {
        Vec::new()
    }

    /// The example kernels.
    fn reference_names(&self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// An example kernel or a support header.
    fn read_reference(&self, _name: &str) -> Result<Option<String>> {
        Ok(None)
    }

    /// What lies in a folder, mapped in about `room` characters. `None` if `given` is no folder; "" is the top.
    fn list(&self, given: &str, room: usize) -> Result<Option<Listing<'_>>>;

    /// Says that there is no such file, and what may have been meant.
    fn no_such_file(&self, name: &str) -> Result<String>;

    /// The files and their build, in about `room` characters.
    fn briefing(&self, room: usize) -> Result<String>;

    fn manual(&self) -> &'static Manual;
}

impl dyn Project + '_ {
    /// A source, else a reference or support header. `references/NAME` skips the sources of `os/`.
    pub(crate) fn text(&self, name: &str) -> Result<String> {
        let reference = name.strip_prefix("os/").unwrap_or(name).strip_prefix(flat::REFERENCES);
        if let Some(reference) = reference.filter(|_| !self.headers().is_empty()) {
            return self.reference_text(reference);
        }
        match self.read(name)?.map_or_else(|| self.read_reference(name), |text| Ok(Some(text)))? {
            Some(text) => Ok(text),
            None => Err(refusal!("{}", self.no_such_file(name)?)),
        }
    }

    pub(crate) fn reference_text(&self, name: &str) -> Result<String> {
        let known = name::listed(&self.reference_names()?);
        self.read_reference(name)?.ok_or_else(|| refusal!("there is no reference {name}. There are: {known}."))
    }
}

/// How to work in a project, for whoever writes its code.
pub(crate) struct Manual {
    pub(crate) lean: &'static str,
    pub(crate) classic: &'static str,
    pub(crate) for_client: &'static str,
    /// Says that a build has succeeded.
    pub(crate) built: &'static str,
    /// The descriptions of tools that differ here, by their names.
    pub(crate) tools: &'static [(&'static str, &'static str)],
}

pub(crate) struct Listing<'a> {
    pub(crate) map: String,
    /// The text and the name of each file, read as it is asked for.
    pub(crate) texts: Box<dyn Iterator<Item = (String, String)> + 'a>,
}

#[derive(Default)]
pub(crate) struct Published {
    /// The file that boots: from the workspace's root, or a whole path.
    pub(crate) image: Option<String>,
    /// What the user should know, each thing once.
    pub(crate) notes: Vec<String>,
}

pub(crate) fn open(workspace: &Workspace, config: &Config, ask: Ask) -> Rc<dyn Project> {
    match config.command() {
        Some(_) => Rc::new(tree::Tree::new(workspace, config, ask)),
        None => flat::open(workspace, config),
    }
}

/// The project that a checkpoint was saved from, for restoring it.
pub(crate) fn of_checkpoint(workspace: &Workspace, checkpoint: &Checkpoint) -> Rc<dyn Project> {
    match checkpoint.is_of_tree() {
        true => Rc::new(tree::Tree::new(workspace, &Config::default(), Rc::new(|_| Ok(false)))),
        false => flat::open(workspace, &Config::default()),
    }
}
