//! The `try` command: build, boot and explain, without a model.

use std::path::PathBuf;

use anyhow::Result;

use super::{Invocation, find_file, terminal};
use crate::check::Step;
use crate::config::{Backend, Sandbox};
use crate::error::{Exit, refusal, refuse};
use crate::lab::{Boot, ForeignImage, Lab, Trial};
use crate::process;
use crate::proof::{self, Kernel};
use crate::workbench::outputs;
use crate::workspace::checkpoints::Checkpoints;
use crate::workspace::{Selection, Sources, Workspace};

#[derive(clap::Args)]
pub(super) struct Args {
    /// Sources to build [default: the kernel in os/]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Keys to type after the boot, such as 'ls<Enter>'
    #[arg(long, value_name = "KEYS", allow_hyphen_values = true)]
    keys: Option<String>,
    /// How to boot; a kernel that needs GRUB always gets it
    #[arg(long, default_value = "direct")]
    boot: Boot,
}

pub(super) fn run(args: Args, invocation: &Invocation) -> Result<Exit> {
    let Invocation { workspace, config, .. } = invocation;
    if !args.files.is_empty() && invocation.flags.contains_key("build") {
        refuse!("give sources to build, or --build, but not both");
    }
    let is_projects = config.build.is_some() || config.untrusted_build.is_some();
    let config = &if is_projects && !args.files.is_empty() { config.without_project() } else { config.clone() };
    config.check_build()?;
    let workspace = &workspace.as_project(config.build.is_some());
    let find = |path: &PathBuf| find_file(workspace, path);
    let keys = args.keys.map(Step::Keys);
    keys.iter().try_for_each(Step::validate).map_err(|error| refusal!("--keys: {error}"))?;
    let steps: Vec<Step> = keys.into_iter().chain(invocation.checks.iter().cloned()).collect();
    if !args.files.is_empty() && ["kernel", "iso"].iter().any(|&key| invocation.flags.contains_key(key)) {
        refuse!("give sources to build, or --kernel or --iso, but not both");
    }
    let takes_an_image = args.files.is_empty() && !workspace.is_project();
    let image = if takes_an_image { ForeignImage::open(workspace.root(), config)? } else { None };
    let drive = config.floppy.as_ref().or(config.disk.first()).filter(|_| image.is_none() && takes_an_image);
    if let Some(drive) = drive.filter(|_| !workspace.root().join("os").is_dir()) {
        refuse!(
            "{} cannot boot: its first sector needs code, and 0x55 0xAA as bytes 510 and 511. If it holds only data, name a --kernel too.",
            drive.display()
        );
    }
    if let Some(gaps) = process::unenforced().filter(|_| config.sandbox != Sandbox::None) {
        super::complain("warning", &gaps);
    }
    let mut lab = Lab::new(workspace, config)?;
    if config.backend == Backend::Auto {
        super::complain("note", &format!("booting in {}", lab.machine_name()));
    }
    let trial = Trial::thorough(args.boot, &steps);
    let mut observation = match image {
        Some(image) => proof::play(&mut lab, Kernel::Image(image), &trial)?,
        None => {
            let (sources, is_of_os) = chosen_sources(workspace, &args.files.iter().map(find).collect::<Vec<_>>())?;
            let observation = proof::play(&mut lab, Kernel::Sources(&sources), &trial)?;
            for note in outputs::publish(workspace, lab.image_of(&sources).filter(|_| is_of_os))? {
                super::complain("note", &note);
            }
            observation
        }
    };
    lab.take_warnings().iter().for_each(|warning| super::complain("warning", warning));
    outputs::save(workspace, config, &mut observation)?;
    if invocation.json {
        super::say(&serde_json::to_string(&observation)?);
    } else {
        terminal::show_observation(workspace, &observation, false);
    }
    lab.stop()?;
    Ok(Exit::for_verdict(proof::flaw(&observation).is_none()))
}

/// Also whether they are those of `os/`, which has its stub and linker script. Files from elsewhere stand alone.
fn chosen_sources(workspace: &Workspace, files: &[PathBuf]) -> Result<(Sources, bool)> {
    if workspace.is_project() {
        return Ok((Sources::default().selecting(Selection::Project), false));
    }
    if files.is_empty() {
        // Straight after a run, the kernel is the one that the run chose.
        let checkpoints = Checkpoints::open(workspace)?;
        let last =
            checkpoints.last().filter(|last| !last.is_of_project() && checkpoints.is_up_to_date().unwrap_or(false));
        return Ok((workspace.sources()?.selecting(last.map(|last| last.roots.clone()).unwrap_or_default()), true));
    }
    let os = workspace.root().join("os");
    let (given, names) = Sources::from_files(files)?;
    let is_of_os =
        files.iter().zip(&names).all(|(file, name)| file.canonicalize().is_ok_and(|file| file == os.join(name)));
    let sources = if is_of_os { workspace.sources()? } else { given };
    Ok((sources.selecting(Selection::Files(names)), is_of_os))
}
