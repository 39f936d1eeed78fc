//! The flat `os/`, which our own recipe builds with our stub and support library.

mod advice;
mod builder;
mod compile;
mod image;
mod iso;
pub(crate) mod library;
mod link;
pub(crate) mod lint;
mod microvm;
mod products;
mod runner;
mod stage;
mod toolchain;
mod units;

use std::cell::RefCell;
use std::rc::Rc;

use anyhow::Result;

use super::name::{self, listed};
use super::sources::{MAX_SOURCE_BYTES, MAX_SOURCE_FILES, is_source};
use super::workspace::Workspace;
use super::{Built, Language, Listing, Manual, Project, Published, Revision, Selection, SourceName, Sources, tree};
use crate::base::config::Config;
use crate::base::error::refuse;
use crate::base::text;
use crate::lab::Image;
use crate::lab::observation::Diagnostic;
use image::Linked;

pub(super) use builder::Builder;
pub(crate) use units::defines_entry;

pub(crate) static RUNTIME: include_dir::Dir<'_> = include_dir::include_dir!("$CARGO_MANIFEST_DIR/os/runtime");
static EXAMPLES: include_dir::Dir<'_> = include_dir::include_dir!("$CARGO_MANIFEST_DIR/os/references");
pub(super) const REFERENCES: &str = "references/";
/// The support library's own, which no kernel needs.
const INTERNAL_HEADER: &str = "internal.h";
const VIOLATIONS_SHOWN: usize = 5;

static MANUAL: Manual = Manual {
    lean: include_str!("../../../prompts/system.md"),
    classic: include_str!("../../../prompts/classic.md"),
    for_client: include_str!("../../../prompts/mcp.md"),
    built: "Built os/kernel.bin and os/os.iso.",
    tools: &[],
};

struct Flat {
    workspace: Workspace,
    builder: Rc<Builder>,
    /// The last build, if it linked.
    last: RefCell<Option<Rc<Linked>>>,
}

pub(crate) fn open(workspace: &Workspace, config: &Config) -> Rc<dyn Project> {
    let builder = Rc::new(Builder::new(workspace, config));
    Rc::new(Flat { workspace: workspace.clone(), builder, last: RefCell::default() })
}

impl Flat {
    fn read_text(&self, folder: &str, name: &str) -> Result<Option<String>> {
        name::check_flat(name)?;
        let bytes = self.workspace.get(folder, name, MAX_SOURCE_BYTES)?;
        if !is_source(name) && bytes.as_ref().is_some_and(|bytes| bytes.contains(&0)) {
            refuse!("{folder}/{name} is not a text file");
        }
        Ok(bytes.map(|bytes| text::decode(&bytes)))
    }

    fn last_build_of(&self, at: &Revision) -> Option<Rc<Linked>> {
        self.last.borrow().clone().filter(|last| last.build.sources == at.sources)
    }
}

impl Project for Flat {
    fn workspace(&self) -> &Workspace {
        &self.workspace
    }

    fn source_names(&self) -> Result<Vec<String>> {
        Ok(self.workspace.names("os")?.into_iter().filter(|name| is_source(name)).collect())
    }

    fn source_name(&self, given: &str) -> Result<SourceName> {
        // The user's assembly may be mended. A model's own goes into its C.
        let is_assembly = Language::of(given).is_some_and(Language::is_assembly);
        if is_assembly && self.source_names()?.iter().any(|name| name == given) {
            return name::check_flat(given).map(|()| SourceName(given.into()));
        }
        SourceName::parse(given)
    }

    fn check_name(&self, name: &str) -> Result<()> {
        name::check_flat(name)
    }

    fn place<'a>(&self, name: &'a str) -> (&'a str, &'a str) {
        ("os", name)
    }

    fn read(&self, name: &str) -> Result<Option<String>> {
        self.read_text("os", name)
    }

    fn admit(&self, name: &SourceName, bytes: &[u8]) -> Result<()> {
        let names = self.source_names()?;
        if names.len() >= MAX_SOURCE_FILES && names.iter().all(|known| known != name.as_str()) {
            refuse!("os/ already holds {MAX_SOURCE_FILES} sources, which is the limit; reuse a file");
        }
        if self.builder.config.source_check {
            let violations = lint::check_among(name.as_str(), &text::decode(bytes), &names);
            let lines = violations.iter().map(|violation| format!("\n{name}:{}: {}", violation.line, violation.reason));
            if !violations.is_empty() {
                refuse!("{name} was not written:{}", lines.take(VIOLATIONS_SHOWN).collect::<String>());
            }
        }
        Ok(())
    }

    fn sources(&self, _: &[&str]) -> Result<Sources> {
        Sources::in_os(&self.workspace)
    }

    fn revision(&self, sources: Sources) -> Result<Revision> {
        Ok(Revision::of(sources))
    }

    fn select(&self, names: &[String]) -> Result<Selection> {
        let mut files = Vec::new();
        for name in names {
            if self.read(name)?.is_none() {
                refuse!("{}", self.no_such_file(name)?);
            }
            if Language::C.is(name) && !files.contains(name) {
                files.push(name.clone());
            }
        }
        if files.is_empty() {
            refuse!("`filenames` names no .c file");
        }
        Ok(Selection::Files(files))
    }

    fn roots(&self, at: &Revision) -> Vec<String> {
        units::plan(&at.sources).map(|units| units.roots).unwrap_or_default()
    }

    /// Objects are cached by all that they depend on, so every build is as good as a clean one.
    fn build(&self, at: &Revision) -> Result<Built<(Image, Vec<Diagnostic>)>> {
        let built = match self.last_build_of(at) {
            Some(same) => Ok(same),
            None => Linked::build(&self.builder, self.workspace.root(), &at.sources, None)?,
        };
        self.last.replace(built.as_ref().ok().cloned());
        Ok(match built {
            Ok(linked) => Ok((linked.image()?, linked.build.warnings.clone())),
            Err(errors) => Err(errors),
        })
    }

    fn explain(&self, errors: &[Diagnostic]) -> String {
        advice::explain_build_failure(errors)
    }

    fn publish(&self, at: &Revision) -> Result<Published> {
        let Some(linked) = self.last_build_of(at) else { return Ok(Published::default()) };
        products::publish(&self.workspace, &linked.build.executable.bytes, linked.iso.take().as_deref())
    }

    fn caution(&self) -> Option<String> {
        let sign = tree::sign_of_a_kernel(self.workspace.root())?;
        Some(format!(
            "this folder seems to hold a kernel of its own ({sign}), which is not being used: the run works in \
             os/. To work on yours, give the command that starts it with --run; `maraging-loop init` finds it."
        ))
    }

    fn kernel_file(&self) -> Option<&'static str> {
        Some("kernel.c")
    }

    fn headers(&self) -> Vec<String> {
        let runtime = RUNTIME.files().map(|file| file.path().display().to_string());
        runtime.filter(|name| name.ends_with(".h") && name != INTERNAL_HEADER).collect()
    }

    fn reference_names(&self) -> Result<Vec<String>> {
        let mut names = self.workspace.names("os/references")?;
        names.extend(EXAMPLES.files().map(|file| file.path().display().to_string()));
        names.retain(|name| SourceName::parse(name).is_ok());
        names.sort();
        names.dedup();
        Ok(names)
    }

    /// The user's reference of that name wins over a built-in one.
    fn read_reference(&self, name: &str) -> Result<Option<String>> {
        let built_in = || EXAMPLES.get_file(name).or(RUNTIME.get_file(name)).map(|file| text::decode(file.contents()));
        Ok(self.read_text("os/references", name)?.or_else(built_in))
    }

    fn list(&self, given: &str, _: usize) -> Result<Option<Listing<'_>>> {
        if !given.is_empty() {
            return Ok(None);
        }
        let sources = self.source_names()?;
        let headers: Vec<_> = self.headers().into_iter().filter(|name| !sources.contains(name)).collect();
        let unshadowed = |name: String| if sources.contains(&name) { format!("{REFERENCES}{name}") } else { name };
        let references: Vec<_> = self.reference_names()?.into_iter().map(unshadowed).collect();
        let map = format!(
            "Sources: {}\nSupport headers: {}\nReferences: {}",
            listed(&sources),
            listed(&headers),
            listed(&references)
        );
        let names = [sources, headers, references].into_iter().flatten();
        let texts = names.filter_map(|name| Some(((self as &dyn Project).text(&name).ok()?, name)));
        Ok(Some(Listing { map, texts: Box::new(texts) }))
    }

    fn no_such_file(&self, name: &str) -> Result<String> {
        Ok(format!("there is no {name}. Sources: {}.", listed(&self.source_names()?)))
    }

    fn briefing(&self, _: usize) -> Result<String> {
        let names = self.source_names()?;
        Ok(format!("Files: {}", if names.is_empty() { "none yet".into() } else { text::some_of(&names) }))
    }

    fn manual(&self) -> &'static Manual {
        &MANUAL
    }
}
