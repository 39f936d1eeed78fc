//! Earlier states of the code: the checkpoints that worked, and the last commits.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use ring::digest;

use super::checkpoints::{Author, Checkpoint, Checkpoints};
use super::{Project, is_code};
use crate::base::process::{self, Command};
use crate::base::text;

const MOST_CHECKPOINTS: usize = 2;
const MOST_SEARCHED: usize = 500;
const MOST_COMMITS: usize = 6;
/// A commit that differs in more files says little of one fault.
const MOST_FILES: usize = 200;
const GIT_LIMIT: Duration = Duration::from_secs(20);

pub(crate) struct Past {
    /// As in `commit 1a2b3c4`.
    pub(crate) name: String,
    /// The text that it had of each open file of code that differs now.
    pub(crate) texts: BTreeMap<String, String>,
    time: i64,
}

/// The newest first.
pub(crate) fn recent(project: &Rc<dyn Project>) -> Result<Vec<Past>> {
    let mut all = worked(project)?;
    all.extend(commits(&**project)?);
    all.retain(|past| !past.texts.is_empty());
    all.sort_by_key(|past| -past.time);
    all.dedup_by(|one, other| one.texts == other.texts);
    Ok(all)
}

fn worked(project: &Rc<dyn Project>) -> Result<Vec<Past>> {
    let store = Checkpoints::open(project)?;
    let all = Vec::from_iter(store.down_to(0)?.take(MOST_SEARCHED));
    let worked = all.iter().enumerate().filter(|(index, found)| found.worked && !was_taken_back(&all, *index));
    let past = worked.take(MOST_CHECKPOINTS).filter_map(|(_, checkpoint)| {
        let changes = store.changes(checkpoint, Author::User).ok()?.into_iter();
        let texts = changes.filter(|change| is_code(&change.name) && change.before.is_some());
        let texts = texts.filter_map(|change| Some((change.name, text::decode(&change.after?)))).collect();
        Some(Past { name: format!("checkpoint {}", checkpoint.number), texts, time: checkpoint.time.as_second() })
    });
    Ok(past.collect())
}

/// Whether one of its files later became again what it had been before, as a refused attempt or an unwanted mend does.
fn was_taken_back(newest_first: &[Checkpoint], index: usize) -> bool {
    let (later, earlier) = (&newest_first[..index], &newest_first[index + 1..]);
    newest_first[index].files.iter().any(|(name, own)| {
        let before = BTreeSet::from_iter(earlier.iter().filter_map(|other| other.files.get(name)));
        later.iter().filter_map(|other| other.files.get(name)).any(|after| after != own && before.contains(after))
    })
}

fn commits(project: &dyn Project) -> Result<Vec<Past>> {
    let git = |args: &[&str]| git(project.workspace().root(), args);
    let listed = git(&["rev-list", "--first-parent", "--timestamp", &format!("-{MOST_COMMITS}"), "HEAD", "--"]);
    let Some(listed) = listed else { return Ok(Vec::new()) };
    let names = project.source_names()?.into_iter().filter(|name| is_code(name));
    let present = names.filter_map(|name| Some((project.shown(&name), (project.source_bytes(&name).ok()??, name))));
    let present: BTreeMap<_, _> = present.collect();
    let past = listed.lines().filter_map(|line| {
        let (time, commit) = line.split_once(' ')?;
        let tree = git(&["ls-tree", "-r", "-z", commit])?;
        let differing = tree.split('\0').filter_map(|entry| {
            let (kind, path) = entry.split_once('\t')?;
            let (id, (bytes, name)) = (kind.strip_prefix("100")?.rsplit(' ').next()?, present.get(path)?);
            (id != blob_id(bytes, id.len())).then_some((id, bytes, name))
        });
        let differing = Some(Vec::from_iter(differing)).filter(|files| files.len() <= MOST_FILES)?;
        let texts = differing.into_iter().filter_map(|(id, bytes, name)| {
            let then = text::decode(git(&["cat-file", "blob", id])?.as_bytes());
            (then != text::decode(bytes)).then(|| (name.clone(), then))
        });
        Some(Past { name: format!("commit {commit:.7}"), texts: texts.collect(), time: time.parse().ok()? })
    });
    Ok(past.collect())
}

fn blob_id(bytes: &[u8], digits: usize) -> String {
    let algorithm = if digits == 40 { &digest::SHA1_FOR_LEGACY_USE_ONLY } else { &digest::SHA256 };
    text::hex(digest::digest(algorithm, &[format!("blob {}\0", bytes.len()).as_bytes(), bytes].concat()).as_ref())
}

/// Only for commands that read objects: those run no filter or hook that a repository's settings name. With no protocol
/// allowed, neither can a missing object start a fetch.
fn git(folder: &Path, args: &[&str]) -> Option<String> {
    let command = Command::new(process::find("git", "git").ok()?).env("GIT_ALLOW_PROTOCOL", "");
    let output = command.args(args.iter().copied()).in_folder(folder).run_unless_stopped(GIT_LIMIT).ok()?;
    output.succeeded().then_some(output.stdout)
}
