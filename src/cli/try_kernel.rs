//! The `try` command: build, boot and explain, without a model.

use std::path::PathBuf;

use anyhow::Result;

use super::{Invocation, find_file, terminal};
use crate::check::Step;
use crate::config::{Backend, Sandbox};
use crate::error::{Exit, refusal};
use crate::lab::{Boot, ForeignImage, Lab, Patience, Selection, Trial};
use crate::process;
use crate::workspace::checkpoints::Checkpoints;
use crate::workspace::{Sources, Workspace};

#[derive(clap::Args)]
pub(super) struct Args {
    /// Sources to build [default: the kernel in os/]
    #[arg(value_name = "FILE", conflicts_with_all = ["kernel", "iso"])]
    files: Vec<PathBuf>,
    /// Keys to type after the boot, such as 'ls<Enter>'
    #[arg(long, value_name = "KEYS", allow_hyphen_values = true)]
    keys: Option<String>,
    /// How to boot; a kernel that needs GRUB always gets it
    #[arg(long, default_value = "direct")]
    boot: Boot,
    /// Boot a Multiboot kernel that was built elsewhere
    #[arg(long, value_name = "ELF")]
    kernel: Option<PathBuf>,
    /// Boot a CD image that was built elsewhere
    #[arg(long, value_name = "IMAGE")]
    iso: Option<PathBuf>,
}

pub(super) fn run(args: Args, invocation: &Invocation) -> Result<Exit> {
    let Invocation { workspace, config, .. } = invocation;
    let find = |path: &PathBuf| find_file(workspace, path);
    let keys = args.keys.map(Step::Keys);
    keys.iter().try_for_each(Step::validate).map_err(|error| refusal!("--keys: {error}"))?;
    let steps: Vec<Step> = keys.into_iter().chain(invocation.checks.iter().cloned()).collect();
    let image = ForeignImage::open(args.kernel.as_ref().map(find).as_deref(), args.iso.as_ref().map(find).as_deref())?;
    if let Some(gaps) = process::unenforced().filter(|_| config.sandbox != Sandbox::None) {
        super::complain("warning", &gaps);
    }
    let mut lab = Lab::new(workspace, config)?;
    if config.backend == Backend::Auto {
        super::complain("note", &format!("booting in {}", lab.machine_name()));
    }
    choose_sources(&mut lab, workspace, &args.files.iter().map(find).collect::<Vec<_>>())?;
    let trial = Trial { boot: args.boot, steps: &steps, patience: Patience::Thorough };
    let observation = match image {
        Some(image) => lab.run_image(image, &trial)?,
        None => lab.run(&trial)?,
    };
    if invocation.json {
        super::say(&serde_json::to_string(&observation)?);
    } else {
        terminal::show_observation(workspace, &observation, false);
    }
    lab.stop()?;
    Ok(Exit::for_verdict(observation.passed()))
}

/// Files of `os/` are built with its stub and linker script; files from elsewhere stand alone.
fn choose_sources(lab: &mut Lab, workspace: &Workspace, files: &[PathBuf]) -> Result<()> {
    if files.is_empty() {
        // Straight after a run, the kernel is the one that the run chose.
        let checkpoints = Checkpoints::open(workspace)?;
        if let Some(last) = checkpoints.last().filter(|_| checkpoints.is_up_to_date().unwrap_or(false)) {
            lab.select(last.roots.clone());
        }
        return Ok(());
    }
    let os = workspace.root().join("os");
    let (sources, names) = Sources::from_files(files)?;
    let is_in_os = |(file, name): (&PathBuf, &String)| file.canonicalize().is_ok_and(|file| file == os.join(name));
    if !files.iter().zip(&names).all(is_in_os) {
        lab.use_sources(sources);
    }
    lab.select(Selection::Files(names));
    Ok(())
}
