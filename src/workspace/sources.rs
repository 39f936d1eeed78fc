//! A copy of the sources at one moment: what is built is what is later compared.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{MAX_SOURCE_BYTES, MAX_SOURCE_FILES, Workspace, name};
use crate::error::{Refusal, refuse};
use crate::text;

const SOURCE_ENDINGS: [&str; 7] = [".c", ".h", ".s", ".S", ".asm", ".inc", ".ld"];
/// A font or a picture that a source embeds.
const MAX_ASSET_BYTES: usize = 16 << 20;

/// Which sources make the kernel. Other files are added when it needs a name that they define.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Selection {
    /// `kernel.c`, or the one file that defines `kernel_main`.
    #[default]
    Auto,
    /// This file, if it still defines `kernel_main`; else as `Auto`.
    Main(String),
    /// These files.
    Files(Vec<String>),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Sources {
    /// By name, as UTF-8 with LF line ends.
    pub(crate) texts: BTreeMap<String, String>,
    /// Other files beside them that a source names in quotes, as `.incbin` does.
    pub(crate) assets: BTreeMap<String, Vec<u8>>,
    /// Sources that could not be taken, each with the reason.
    pub(crate) skipped: BTreeMap<String, String>,
}

impl Sources {
    /// The given files from anywhere, with the headers and assets beside them. Also returns their names.
    pub(crate) fn from_files(files: &[PathBuf]) -> Result<(Self, Vec<String>)> {
        let mut sources = Self::default();
        let mut names: Vec<String> = Vec::new();
        for file in files {
            if !file.is_file() {
                refuse!("{} is not a file. Name source files, or none to build os/.", file.display());
            }
            // A name that a tool could misread is changed, since the user did not choose it for us.
            let name = file.file_name().unwrap_or_default().to_string_lossy().replace("..", "_.");
            let name = name.replace(|c: char| !c.is_ascii_alphanumeric() && !"_-.+".contains(c), "_");
            let name = if name::check_flat(&name).is_ok() { name } else { format!("_{name}") };
            if !is_source(&name) {
                refuse!(
                    "{} is no source ({}). For a built image, use --kernel or --iso.",
                    file.display(),
                    SOURCE_ENDINGS.join(" ")
                );
            }
            if names.contains(&name) {
                refuse!("two of the files are called {name}; rename one");
            }
            if file.metadata()?.len() > MAX_SOURCE_BYTES as u64 {
                refuse!("{} is larger than the limit of {} KiB", file.display(), MAX_SOURCE_BYTES >> 10);
            }
            sources.texts.insert(name.clone(), text::decode(&std::fs::read(file)?));
            names.push(name);
        }
        for folder in files.iter().filter_map(|file| file.parent()) {
            let beside = Workspace::open(if folder == Path::new("") { Path::new(".") } else { folder })?;
            sources.add_named_files(&beside, ".")?;
        }
        Ok((sources, names))
    }

    /// A source file anywhere, as the debug information of an image built elsewhere names it.
    pub(crate) fn read_elsewhere(path: &Path) -> Option<Vec<u8>> {
        let name = path.file_name()?.to_str()?;
        let is_code = is_source(name) || [".cpp", ".cc", ".rs", ".zig"].iter().any(|ending| name.ends_with(ending));
        Workspace::open(path.parent().filter(|_| is_code)?).ok()?.get(".", name, MAX_SOURCE_BYTES).ok()?
    }

    /// Adds each file of `folder` that a source names in quotes or angle brackets.
    fn add_named_files(&mut self, workspace: &Workspace, folder: &str) -> Result<()> {
        let mut left = workspace.names(folder)?;
        left.retain(|name| {
            name::check_flat(name).is_ok() && !self.texts.contains_key(name) && !self.skipped.contains_key(name)
        });
        while let Some(index) = left.iter().position(|name| self.is_named(name)) {
            self.add(workspace, folder, left.swap_remove(index))?;
        }
        Ok(())
    }

    fn is_named(&self, name: &str) -> bool {
        self.texts.values().any(|text| {
            text.match_indices(name).any(|(at, _)| {
                text[..at].ends_with(['"', '<']) && text[at + name.len()..].starts_with(['"', '\\', '>'])
            })
        })
    }

    fn add(&mut self, workspace: &Workspace, folder: &str, name: String) -> Result<()> {
        let limit = if is_source(&name) { MAX_SOURCE_BYTES } else { MAX_ASSET_BYTES };
        match name::check_flat(&name).and_then(|()| workspace.get(folder, &name, limit)) {
            Ok(Some(bytes)) if is_source(&name) => _ = self.texts.insert(name, text::decode(&bytes)),
            Ok(Some(bytes)) => _ = self.assets.insert(name, bytes),
            Ok(None) => {}
            Err(error) => _ = self.skipped.insert(name, error.downcast::<Refusal>()?.0),
        }
        Ok(())
    }
}

fn is_source(name: &str) -> bool {
    SOURCE_ENDINGS.iter().any(|ending| name.ends_with(ending))
}

impl Workspace {
    /// The names of the sources in `os/`.
    pub(crate) fn source_names(&self) -> Result<Vec<String>> {
        Ok(self.names("os")?.into_iter().filter(|name| is_source(name)).collect())
    }

    pub(crate) fn sources(&self) -> Result<Sources> {
        let names = self.source_names()?;
        if names.len() > MAX_SOURCE_FILES {
            refuse!(
                "os/ holds {} sources; the limit is {MAX_SOURCE_FILES}. Move the old ones to os/references/.",
                names.len()
            );
        }
        let mut sources = Sources::default();
        for name in names {
            sources.add(self, "os", name)?;
        }
        sources.add_named_files(self, "os")?;
        // The last build's output is never an input.
        sources.assets.retain(|name, _| name != "kernel.bin" && name != "os.iso");
        Ok(sources)
    }
}
