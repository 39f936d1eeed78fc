//! Builds a revision of a tree with the user's command, in a copy that holds only what the build may see.

mod exits;
mod launching;
mod named;
mod survey;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::SystemTime;

use anyhow::{Result, bail};

use super::command::{OutOfTime, Shell, Site, Walls};
use super::copy::{Copy, Rules};
use super::git::{self, Repository};
use super::needs::Needs;
use super::place::{Place, Slot};
use super::relocation::Relocation;
use super::scan::{self, Plan, Wanted};
use super::{checked, home, log, missed, open, products, twins};
use crate::base::config::Config;
use crate::base::process::{Output, toolchain};
use crate::base::text;
use crate::lab::observation::Diagnostic;
use crate::project::workspace::Workspace;
use crate::project::{Ask, Built, Published, Revision};
use launching::Launched;

pub(super) use launching::NO_SUCH_IMAGE;
pub(super) use named::Named;

/// The shell's exit code for a program that it cannot find.
const NOT_FOUND: i32 = 127;

pub(super) struct Builder {
    pub(super) workspace: Workspace,
    pub(super) config: Config,
    ask: Ask,
    place: Place,
    slot: Slot,
    copy: Copy,
    shell: Shell,
    needs: Needs,
    /// The open files at the last `stamp`.
    open: Rc<Plan>,
    /// When this was opened, in nanoseconds since 1970.
    opened: i128,
    /// What failed builds have missed, and the user's own has been tried for. `None` before the first build.
    surveyed: Option<BTreeSet<survey::Wish>>,
    last: Option<Success>,
    /// What the last command has said of its guest, or has made for it.
    launched: Option<Launched>,
    /// The notes that the user has had, without their digits.
    told: BTreeSet<String>,
    /// For the user, who takes them away.
    notes: Vec<String>,
}

struct Success {
    at: Revision,
    warnings: Vec<Diagnostic>,
    image: Option<PathBuf>,
}

/// One run of the command.
struct Attempt {
    output: Output,
    built: Built<Vec<Diagnostic>>,
    was_clean: bool,
}

impl Builder {
    pub(super) fn open(workspace: &Workspace, config: &Config, ask: Ask) -> Result<Self> {
        let place = Place::of(workspace.root())?;
        let slot = place.claim_slot()?;
        let copy = Copy::open(&slot.folder)?;
        home::prepare(&slot.folder, false)?;
        let (files, search_path) = (copy.base(), OsString::new());
        let site =
            Site { slot: &slot.folder, folder: files.clone(), files, lent: Vec::new(), programs: None, search_path };
        Ok(Self {
            shell: Shell::new(config, workspace.root(), &site)?,
            needs: Needs::load(&slot.folder),
            opened: SystemTime::UNIX_EPOCH.elapsed()?.as_nanos() as i128,
            workspace: workspace.clone(),
            config: config.clone(),
            ask,
            place,
            slot,
            copy,
            open: Rc::default(),
            surveyed: None,
            last: None,
            launched: None,
            told: BTreeSet::new(),
            notes: Vec::new(),
        })
    }

    /// Looks at the user's files. The number changes when one does that a build may read.
    pub(super) fn stamp(&mut self) -> Result<u64> {
        self.open = Rc::new(Plan::of_open_files(&self.place)?);
        // Finding out that a file is needed changes nothing, so only those count that have changed in our time.
        let mut closed = self.closed_files();
        closed.retain(|(_, found)| !found.is_dir() && scan::changed(found) > self.opened);
        Ok(scan::hash(&(&self.open, Vec::from_iter(closed.iter().map(|(key, found)| (key, scan::version(found)))))))
    }

    /// Returns the warnings about the revision's own files.
    pub(super) fn build(
        &mut self,
        at: &Revision,
        unedited: &dyn Fn() -> Result<Revision>,
    ) -> Result<Built<Vec<Diagnostic>>> {
        if let Some(last) = self.last.as_ref().filter(|last| last.at.serves(at)) {
            return Ok(Ok(last.warnings.clone()));
        }
        let (last, before) = (self.last.take(), self.image_versions());
        let seconds = self.config.build_seconds;
        let attempt = self.build_with_what_it_needs(at, unedited).and_then(|first| {
            let is_disturbed = first.built.is_ok() && self.learn_exit_codes()?;
            if is_disturbed { Ok(Attempt { was_clean: first.was_clean, ..self.attempt_again(at)? }) } else { Ok(first) }
        });
        let Attempt { output, built, was_clean } = match attempt {
            Err(error) if error.is::<OutOfTime>() && unedited()?.serves(at) => {
                bail!("{error} ({seconds} s). Raise build_seconds in your own config.")
            }
            Err(error) if error.is::<OutOfTime>() => {
                return Ok(Err(vec![Diagnostic::error(None, format!("{error} ({seconds} s)"))]));
            }
            attempt => attempt?,
        };
        let mut warnings = match built {
            Ok(warnings) => warnings,
            Err(errors) => {
                // Only where the user's own tree has never been built.
                self.tell_once(missed::older_compiler(&output.stdout).filter(|_| self.needs.is_partial));
                return self.explained(&output, errors, at).map(Err);
            }
        };
        self.tell_once(self.launched.as_ref().map(|launched| launched.notes.clone()).unwrap_or_default());
        let is_changed = |name: &str, now| last.as_ref().is_some_and(|last| last.at.sources.text(name) != Some(now));
        let changed = at.sources.texts().find(|&(name, now)| open::is_code(name) && is_changed(name, now));
        if let Some((name, _)) = changed.filter(|_| self.image_versions() == before) {
            let message =
                "the build made no new image, so this change is not in the kernel. Does the build use this file?";
            warnings.insert(0, Diagnostic::warning(name, message.into()));
        }
        let at = Revision { is_built_from_clean: was_clean, ..at.clone() };
        self.last = Some(Success { at, warnings: warnings.clone(), image: None });
        Ok(Ok(warnings))
    }

    /// Builds with range checks, in a copy of its own, since the guest reads the first.
    pub(super) fn build_checked(&mut self, at: &Revision) -> Result<Option<Named>> {
        let slot = self.slot.folder.join("checked");
        let (mut copy, programs) = (Copy::open(&slot)?, checked::compilers(&slot, &self.search_path())?);
        let plan = self.plan(at, &BTreeSet::new());
        std::mem::swap(&mut copy, &mut self.copy);
        let launched = self.launched.take();
        let attempt = self.lay_out(&plan, false).and_then(|was_clean| self.run(at, Some(programs), was_clean));
        let (named, settled) = (self.named(), attempt.and_then(|attempt| self.copy.settle().map(|()| attempt)));
        (self.copy, self.launched) = (copy, launched);
        match settled {
            Err(error) if error.is::<OutOfTime>() => Ok(None),
            attempt => Ok(attempt?.built.is_ok().then_some(named)),
        }
    }

    pub(super) fn note_image(&mut self, path: Option<PathBuf>) {
        self.last.iter_mut().for_each(|last| last.image.clone_from(&path));
    }

    pub(super) fn publish(&mut self, at: &Revision) -> Published {
        let image = self.last.as_ref().filter(|last| last.at.serves(at)).and_then(|last| last.image.as_ref());
        Published { image: image.map(|path| path.display().to_string()), notes: std::mem::take(&mut self.notes) }
    }

    /// A number in a note may be another each time, as a seed or a temporary name is.
    fn tell_once(&mut self, notes: impl IntoIterator<Item = String>) {
        let earlier = self.told.clone();
        for note in notes {
            let words = note.replace(|c: char| c.is_ascii_digit(), "");
            self.notes.extend((!earlier.contains(&words)).then_some(note));
            self.told.insert(words);
        }
    }

    pub(super) fn twins(&self) -> Vec<PathBuf> {
        twins::faithful(self.copy.slot())
    }

    fn root_in_copy(&self) -> PathBuf {
        self.copy.base().join(&self.place.project)
    }

    /// For our own recipe's files.
    pub(super) fn scratch(&self) -> Result<Workspace> {
        std::fs::create_dir_all(self.slot.folder.join("own"))?;
        Workspace::open(&self.slot.folder.join("own"))
    }

    fn attempt(&mut self, at: &Revision) -> Result<Attempt> {
        let was_clean = self.lay_out(&self.plan(at, &BTreeSet::new()), at.is_built_from_clean)?;
        let attempt = self.run(at, None, was_clean)?;
        self.copy.settle().map(|()| attempt)
    }

    /// With the products that are there, even if the revision asks for a clean build.
    fn attempt_again(&mut self, at: &Revision) -> Result<Attempt> {
        self.attempt(&Revision { is_built_from_clean: false, ..at.clone() })
    }

    /// The open files with the revision's on top, what the build is known to need, and `offered`.
    fn plan(&self, at: &Revision, offered: &BTreeSet<String>) -> Plan {
        let mut plan = Plan::clone(&self.open);
        let closed = self.closed_files();
        for key in closed.iter().map(|(key, _)| key).chain(&self.needs.markers).chain(offered) {
            plan.add_users(&self.place, key);
        }
        Repository::at(&self.place).filter(|_| self.needs.git).iter().for_each(|git| git.add_to(&mut plan));
        for (name, bytes) in at.sources.files() {
            plan.add(&format!("{}/{name}", self.place.project), Wanted::Bytes(bytes.into()));
        }
        // The kernel and the ISO must be this build's.
        let made = self.config.kernel.iter().chain(&self.config.iso).map(PathBuf::as_path);
        let absent = made.chain(at.removed.iter().map(Path::new)).filter_map(|path| self.place.key(path));
        absent.filter(|key| !self.is_allowed(key)).for_each(|key| _ = plan.0.remove(&key));
        plan
    }

    /// Those that the build needs or the user has allowed, and those that the guest reads anyway.
    fn closed_files(&self) -> Vec<(String, std::fs::Metadata)> {
        let Config { floppy, disk, module, font, allow_read, .. } = &self.config;
        let for_guest = floppy.iter().chain(disk).chain(module).chain(font).filter_map(|path| self.place.key(path));
        let for_guest = for_guest.filter(|key| Path::new(key).starts_with(&self.place.project));
        let named = for_guest.chain(allow_read.iter().filter_map(|path| self.place.key(path)));
        let keys: BTreeSet<_> = named.chain(self.needs.closed.union(&self.needs.keys).cloned()).collect();
        let keys = keys.iter().filter(|key| !scan::is_never_copied(Path::new(key)));
        let files = keys.flat_map(|key| scan::beneath(&self.place.base, key, open::MAX_ENTRIES));
        files.filter(|(key, _)| !open::may_hold_a_key(key) || self.is_allowed(key)).collect()
    }

    /// Whether the user has said that the build may read this very file.
    fn is_allowed(&self, key: &str) -> bool {
        self.needs.keys.contains(key)
            || self.config.allow_read.iter().any(|path| self.place.key(path).as_deref() == Some(key))
    }

    fn lay_out(&mut self, plan: &Plan, is_clean: bool) -> Result<bool> {
        let allowed = self.config.allow_read.iter().filter_map(|path| self.place.key(path));
        let allowed: BTreeSet<_> = allowed.chain(self.needs.keys.iter().cloned()).collect();
        let (relocation, guards_links) = (self.relocation(), self.shell.guards_links());
        let rules = Rules {
            base: &self.place.base,
            relocate: &|key, text| relocation.apply(text, open::is_build_script(key) || text.starts_with(b"#!")),
            settings: scan::hash(&(
                self.needs.tmp,
                &self.config.build,
                &self.config.run,
                &self.place.base,
                self.copy.base(),
            )),
            may_link: &|key| guards_links && !self.needs.written.contains(key),
            may_hold_key: &|key| allowed.contains(key),
            is_product: &|key| self.needs.is_product(key),
        };
        let is_clean = self.copy.lay_out(plan, is_clean, &rules)?;
        home::prepare(self.copy.slot(), is_clean)?;
        if self.needs.git {
            self.shell
                .run(git::PREPARATION, &Site { folder: self.copy.base().join(&self.place.top), ..self.site(None) })?;
        }
        Ok(is_clean)
    }

    fn relocation(&self) -> Relocation {
        let tmp = (self.needs.tmp && self.shell.walls == Walls::Paths).then(|| self.copy.slot().join(home::TMP));
        Relocation::new(
            &self.place.base.join(&self.place.top),
            self.copy.base().join(&self.place.top),
            tmp,
            self.config.run.is_some(),
        )
    }

    fn script(&self) -> String {
        text::decode(&self.relocation().apply(self.config.command().unwrap_or_default().as_bytes(), true))
    }

    fn linkers(&self) -> Result<Option<PathBuf>> {
        self.needs.twins.then(|| twins::linkers(self.copy.slot(), &self.search_path())).transpose()
    }

    fn run(&mut self, at: &Revision, programs: Option<PathBuf>, was_clean: bool) -> Result<Attempt> {
        let (script, site) = (self.script(), self.site(if programs.is_some() { programs } else { self.linkers()? }));
        let (output, launched) = match self.config.run {
            Some(_) => self.run_to_qemu(&script, &site)?,
            None => (self.shell.run(&script, &site)?, None),
        };
        let built = log::read(&output, &self.workspace, &self.root_in_copy(), &at.sources);
        self.launched =
            launched.or_else(|| (built.is_ok() && self.config.image().is_none()).then(|| self.search_products())?);
        Ok(Attempt { output, built, was_clean })
    }

    fn search_products(&self) -> Option<Launched> {
        let (root, is_made) =
            (self.root_in_copy(), |name: &str| self.place.key(name).is_some_and(|key| !self.copy.is_as_placed(&key)));
        let files = scan::beneath(&root, "", open::MAX_ENTRIES).into_iter().filter(|(name, _)| is_made(name));
        let config = products::with_image(&self.config, &root, files.collect())?;
        let note = format!("nothing says what boots, so it is {}, which the build has made", config.image()?.display());
        Some(Launched { config, notes: vec![note], kept: Vec::new(), is_guessed: true })
    }

    /// The settings with the image that was found, if the last command started no QEMU.
    pub(super) fn found_image(&self) -> Option<Config> {
        self.launched.as_ref().filter(|launched| launched.is_guessed).map(|launched| launched.config.clone())
    }

    fn site(&self, programs: Option<PathBuf>) -> Site<'_> {
        let objects = Repository::at(&self.place).filter(|_| self.needs.git).map(|git| git.objects());
        let lent = self.copy.lent().map(|key| self.place.base.join(key)).chain(objects).collect();
        Site {
            slot: self.copy.slot(),
            files: self.copy.base(),
            folder: self.root_in_copy(),
            lent,
            programs,
            search_path: self.search_path(),
        }
    }

    fn search_path(&self) -> OsString {
        toolchain::search_path_of_builds(self.needs.aliases)
    }

    /// Says if the sandbox is the cause. A program that is missing is the user's to install, unless the model has
    /// changed what the build runs.
    fn explained(&self, output: &Output, mut errors: Vec<Diagnostic>, at: &Revision) -> Result<Vec<Diagnostic>> {
        if let Some((error, why)) = errors.first_mut().zip(self.blame_the_sandbox(output)) {
            error.message = format!("{} ({why})", error.message);
        }
        let is_missing = output.status.and_then(|status| status.code()) == Some(NOT_FOUND)
            || output.stdout.lines().any(|line| line.contains("*** ") && line.ends_with(&format!("Error {NOT_FOUND}")));
        if at.sources.files().any(|(name, _)| open::build_may_execute(&self.workspace, name, [None, None])) {
            return Ok(errors);
        }
        if let Some(error) = missed::program(&output.stdout, is_missing, || open::build_scripts(&self.workspace)) {
            return Err(error);
        }
        if is_missing {
            let said = errors.first().map(|error| error.message.as_str()).unwrap_or_default();
            bail!("the build needs a program that it cannot find: {said}\nInstall it, or put its folder on PATH.");
        }
        Ok(errors)
    }
}
