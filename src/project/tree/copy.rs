//! The private copy in which a build runs. It is brought up to date file by file, and keeps the build's products.
//!
//! A build may have left anything in it, so every change goes through an open folder, and no link leads out.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{File, Metadata};
use std::io::{self, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt, Permissions, PermissionsExt};
use serde::{Deserialize, Serialize};

use super::open;
use super::scan::{self, Plan, Wanted};
use crate::base::sparse;
use crate::base::{cancel, text};
use crate::project::sources::MAX_SOURCE_BYTES;

const FILES: &str = "files";
const LIST: &str = "placed.json";
/// Is there from the first change until the build has ended by itself. A copy that is found so is thrown away, as it
/// may hold half a target or a closed file.
const BUSY: &str = "busy";
/// A larger file is linked to, not copied, while no build writes to it.
pub(super) const MAX_COPIED_BYTES: u64 = 64 << 20;
/// The date of a file that may be a stale product, so that every rule for it fires. Archives take none before 1980.
const LONG_AGO: Duration = Duration::from_secs(946_684_800);

/// How the files of a plan are placed.
pub(super) struct Rules<'a> {
    /// Where the user's keys start.
    pub(super) base: &'a Path,
    /// Takes a key with its text or the target of its link, and leads its paths into the copy.
    pub(super) relocate: &'a dyn Fn(&str, &[u8]) -> Vec<u8>,
    /// Changes when `relocate` or the command does.
    pub(super) settings: u64,
    pub(super) may_link: &'a dyn Fn(&str) -> bool,
    pub(super) may_hold_key: &'a dyn Fn(&str) -> bool,
    /// Whether a file is the build's to write over.
    pub(super) is_product: &'a dyn Fn(&str) -> bool,
}

impl Rules<'_> {
    fn version(&self, key: &str, wanted: &Wanted) -> u64 {
        scan::hash(&(wanted, self.settings, (self.may_link)(key), (self.may_hold_key)(key)))
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Kind {
    Text,
    Binary,
    /// A link to the user's large file, which the sandbox lets the build read.
    Lent,
    /// Its text holds a key, so it is absent.
    Withheld,
}

#[derive(Clone, Serialize, Deserialize)]
struct Placed {
    /// Stands for what was wanted.
    version: u64,
    /// The version of the file in the copy as we left it.
    left: Option<u64>,
    modified: SystemTime,
    kind: Kind,
}

pub(super) struct Copy {
    slot: PathBuf,
    dir: Dir,
    placed: BTreeMap<String, Placed>,
    is_saved: bool,
}

impl Copy {
    pub(super) fn open(slot: &Path) -> Result<Self> {
        let open = || {
            std::fs::create_dir_all(slot.join(FILES))?;
            std::fs::set_permissions(slot.join(FILES), std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
            Dir::open_ambient_dir(slot.join(FILES), cap_std::ambient_authority())
        };
        let dir = open().with_context(|| format!("cannot make the build's copy in {}", slot.display()))?;
        let placed = serde_json::from_slice(&std::fs::read(slot.join(LIST)).unwrap_or_default()).unwrap_or_default();
        Ok(Self { slot: slot.into(), dir, placed, is_saved: true })
    }

    /// The folder that holds it, and all that is kept beside it.
    pub(super) fn slot(&self) -> &Path {
        &self.slot
    }

    /// Where its keys start.
    pub(super) fn base(&self) -> PathBuf {
        self.slot.join(FILES)
    }

    /// Makes the copy hold `plan`, whatever the last build did. Returns whether it now holds nothing else.
    pub(super) fn lay_out(&mut self, plan: &Plan, is_clean: bool, rules: &Rules<'_>) -> Result<bool> {
        let slot = self.slot.clone();
        let cannot = || format!("cannot bring the build's copy up to date. Make room, or delete {}", slot.display());
        self.bring_up_to_date(plan, is_clean, rules).with_context(cannot)
    }

    /// Takes out again what a build was only shown, and is not in `plan`. Any of it may still hold the user's
    /// text, so only a program that the build has made anew stays, and what the guest is to read.
    pub(super) fn withdraw(&mut self, plan: &Plan, booted: &[String]) -> Result<()> {
        let shown: Vec<_> = self.placed.keys().filter(|key| !plan.0.contains_key(*key)).cloned().collect();
        for key in shown {
            if let Some((git, _)) = key.split_once("/.git/") {
                remove(&self.dir, format!("{git}/.git"))?;
            } else if self.is_as_placed(&key) || !(booted.contains(&key) || is_program(&self.base().join(&key))) {
                remove(&self.dir, &key)?;
            }
            self.placed.remove(&key);
            self.is_saved = false;
        }
        Ok(())
    }

    /// The build has ended by itself, so its products may be used again.
    pub(super) fn settle(&mut self) -> Result<()> {
        if !std::mem::replace(&mut self.is_saved, true) {
            std::fs::write(self.slot.join(LIST), serde_json::to_vec(&self.placed)?)?;
        }
        Ok(std::fs::remove_file(self.slot.join(BUSY))?)
    }

    /// For a product.
    pub(super) fn remove(&self, key: &str) -> io::Result<()> {
        remove(&self.dir, key)
    }

    /// Whether we placed this file, and no build has changed it.
    pub(super) fn is_as_placed(&self, key: &str) -> bool {
        self.placed.get(key).is_some_and(|placed| placed.left == self.found(key).as_ref().map(scan::version))
    }

    /// The files that a build has written over or removed, but for the text among `sources`.
    pub(super) fn overwritten(&self, sources: &Plan) -> BTreeSet<String> {
        let others =
            self.placed.iter().filter(|(key, placed)| placed.kind != Kind::Text || !sources.0.contains_key(*key));
        others.map(|(key, _)| key).filter(|key| !self.is_as_placed(key)).cloned().collect()
    }

    pub(super) fn lent(&self) -> impl Iterator<Item = &String> {
        self.of_kind(Kind::Lent)
    }

    pub(super) fn withheld(&self) -> impl Iterator<Item = &String> {
        self.of_kind(Kind::Withheld)
    }

    fn of_kind(&self, kind: Kind) -> impl Iterator<Item = &String> {
        self.placed.iter().filter(move |(_, placed)| placed.kind == kind).map(|(key, _)| key)
    }

    fn found(&self, key: &str) -> Option<Metadata> {
        self.base().join(key).symlink_metadata().ok()
    }

    fn bring_up_to_date(&mut self, plan: &Plan, is_clean: bool, rules: &Rules<'_>) -> Result<bool> {
        if self.slot.join(BUSY).exists() {
            self.placed.clear();
        }
        std::fs::write(self.slot.join(BUSY), "")?;
        rustix::fs::chmod(self.base(), rustix::fs::Mode::RWXU)?;
        let known = self.placed.len();
        self.placed.retain(|key, _| plan.0.get(key).is_some_and(|wanted| !matches!(wanted, Wanted::Folder)));
        let has_new_flags = self.placed.iter().any(|(key, placed)| {
            open::is_build_script(key) && !(rules.is_product)(key) && placed.version != rules.version(key, &plan.0[key])
        });
        // make notices neither new flags nor a source that has gone, and nobody can run `make clean` here.
        let is_clean = is_clean || known == 0 || self.placed.len() < known || has_new_flags;
        self.is_saved &= self.placed.len() == known && known > 0;
        let (folders, files): (Vec<_>, Vec<_>) =
            plan.0.iter().partition(|(_, wanted)| matches!(wanted, Wanted::Folder));
        folders.into_iter().try_for_each(|(key, _)| self.make_folder(key))?;

        let is_product = |key: &str, placed: &Placed| {
            key.contains("/.git/") || (placed.kind != Kind::Text && open::is_leftover(key)) || (rules.is_product)(key)
        };
        let found: Vec<_> = files.iter().map(|(key, _)| self.found(key)).collect();
        // What a build made after it had changed a source may be made from that.
        let spoilt_since = files.iter().zip(&found).filter_map(|((key, _), found)| {
            let (placed, found) = (self.placed.get(*key)?, found.as_ref()?);
            (placed.left != Some(scan::version(found)) && !is_product(key, placed)).then(|| scan::changed(found))
        });
        let spoilt_since = if is_clean { Some(i128::MIN) } else { spoilt_since.min() };
        let is_spoilt = |found: &Metadata| spoilt_since.is_some_and(|since| scan::changed(found) >= since);
        if spoilt_since.is_some() {
            self.prune("", plan, &is_spoilt)?;
        }
        for ((key, wanted), found) in files.into_iter().zip(found) {
            cancel::check()?;
            let (placed, version) = (self.placed.get(key), rules.version(key, wanted));
            let (is_same, is_made) =
                placed.map_or((false, false), |old| (old.version == version, is_product(key, old)));
            let is_untouched = placed.is_some_and(|placed| placed.left == found.as_ref().map(scan::version));
            if is_same && (is_untouched || (is_made && !is_clean && !found.as_ref().is_some_and(is_spoilt))) {
                continue;
            }
            let date = match placed {
                Some(placed) if is_same && !is_made => Date::Kept(placed.modified),
                Some(_) if !is_made => Date::Now,
                None if !is_clean && found.is_none() && !open::is_leftover(key) => Date::Now,
                _ => Date::First { is_clean },
            };
            let placing = self.place(key, wanted, date, rules).with_context(|| format!("cannot copy {key}"));
            let ((kind, modified), left) = (placing?, self.found(key).as_ref().map(scan::version));
            self.placed.insert(key.clone(), Placed { version, left, modified, kind });
            self.is_saved = false;
        }
        Ok(is_clean)
    }

    fn make_folder(&self, key: &str) -> io::Result<()> {
        match self.found(key) {
            Some(found) if found.is_dir() && found.mode() & 0o700 == 0o700 => Ok(()),
            Some(found) if found.is_dir() => self.dir.set_permissions(key, Permissions::from_mode(0o755)),
            _ => remove(&self.dir, key).and_then(|()| self.dir.create_dir(key)),
        }
    }

    /// Removes what is not in the plan and is spoilt. Only the folders of the plan are entered.
    fn prune(&self, folder: &str, plan: &Plan, is_spoilt: &dyn Fn(&Metadata) -> bool) -> io::Result<()> {
        for entry in self.base().join(folder).read_dir()? {
            let (entry, key) = entry.map(|entry| (entry.metadata(), Path::new(folder).join(entry.file_name())))?;
            let found = entry?;
            match key.to_str().map(|key| (key, plan.0.get(key))) {
                Some((key, Some(Wanted::Folder))) => self.prune(key, plan, is_spoilt)?,
                Some((_, Some(_))) => {}
                Some((key, None)) if found.is_dir() && !is_spoilt(&found) && found.mode() & 0o700 == 0o700 => {
                    self.prune(key, plan, is_spoilt)?
                }
                _ if is_spoilt(&found) || found.is_dir() => remove(&self.dir, &key)?,
                _ => {}
            }
        }
        Ok(())
    }

    fn place(&self, key: &str, wanted: &Wanted, date: Date, rules: &Rules<'_>) -> io::Result<(Kind, SystemTime)> {
        remove(&self.dir, key)?;
        let source = if let Wanted::From(path, _) = wanted { path.clone() } else { rules.base.join(key) };
        let (found, now) = (source.symlink_metadata().ok(), SystemTime::now());
        let (mut start, mut rest) = (Vec::new(), None);
        match (wanted, &found) {
            (Wanted::Bytes(bytes), _) => start = bytes.to_vec(),
            // It has gone since the scan.
            (_, None) => return Ok((Kind::Text, now)),
            (_, Some(found)) if found.is_symlink() => {
                let target = (rules.relocate)(key, source.read_link()?.as_os_str().as_encoded_bytes());
                return Ok(rustix::fs::symlinkat(target, &self.dir.open_dir(open::place(key).0)?, open::place(key).1)
                    .map(|()| (Kind::Text, now))?);
            }
            (_, Some(found)) if found.len() > MAX_COPIED_BYTES && (rules.may_link)(key) => {
                return self.dir.symlink_contents(&source, key).map(|()| (Kind::Lent, now));
            }
            _ => match File::open(&source) {
                // The user's own build could not read it either.
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => return Ok((Kind::Text, now)),
                file => _ = rest.insert(file?).take(MAX_SOURCE_BYTES as u64).read_to_end(&mut start)?,
            },
        }
        let is_text = !start.contains(&0) || encoding_rs::Encoding::for_bom(&start).is_some();
        if is_text && !(rules.may_hold_key)(key) && open::holds_a_key(&text::decode(&start)) {
            return Ok((Kind::Withheld, now));
        }
        let modified = match date {
            Date::Kept(then) => then,
            Date::First { .. } if !is_text || start.is_empty() => SystemTime::UNIX_EPOCH + LONG_AGO,
            Date::First { is_clean: true } => {
                found.as_ref().and_then(|found| found.modified().ok()).unwrap_or(now).min(now)
            }
            Date::First { is_clean: false } | Date::Now => now,
        };
        let mode = found.filter(Metadata::is_file).map_or(0o644, |found| found.mode() & 0o777);
        let mut file = self.dir.open_with(key, OpenOptions::new().write(true).create_new(true).mode(mode))?.into_std();
        match rest.filter(|_| start.len() == MAX_SOURCE_BYTES) {
            Some(whole) => sparse::copy(&whole, &file)?,
            None if !start.contains(&0) && !open::is_code(key) && !key.contains("/.git/") => {
                file.write_all(&(rules.relocate)(key, &start))?
            }
            None => file.write_all(&start)?,
        }
        file.set_modified(modified)?;
        Ok((if is_text { Kind::Text } else { Kind::Binary }, modified))
    }
}

/// The date that a placed file gets, by which make decides what to build.
#[derive(Clone, Copy)]
enum Date {
    /// It has changed.
    Now,
    /// A build's change is undone.
    Kept(SystemTime),
    /// It may be a stale product of the user's own builds.
    First { is_clean: bool },
}

/// An ELF executable.
pub(super) fn is_program(path: &Path) -> bool {
    const EXECUTABLE: u8 = 2;
    let mut header = [0; 18];
    path.symlink_metadata().is_ok_and(|found| found.is_file())
        && File::open(path).and_then(|mut file| file.read_exact(&mut header)).is_ok()
        && header.starts_with(b"\x7FELF")
        && header[16] == EXECUTABLE
}

/// Removes whatever is there, also a folder that a build has locked.
pub(super) fn remove(dir: &Dir, path: impl AsRef<Path>) -> io::Result<()> {
    let path = path.as_ref();
    match dir.symlink_metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Ok(found) if found.is_dir() => {
            dir.set_permissions(path, Permissions::from_mode(0o700))?;
            let inside = dir.open_dir(path)?;
            inside.entries()?.try_for_each(|entry| remove(&inside, entry?.file_name()))?;
            dir.remove_dir(path)
        }
        _ => dir.remove_file(path),
    }
}
