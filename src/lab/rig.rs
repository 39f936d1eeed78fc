//! The `Lab`: builds the sources that it is given, boots, drives and observes. It touches no file of the user's.

use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::foreign::Attachments;
use super::guest::{Guest, Kernel, Plan, Session};
use super::observation::{Diagnostic, Timings};
use super::watch::Patience;
use super::{Boot, ForeignImage, Observation};
use crate::build::{Build, Builder, Built};
use crate::check::{CpuFact, Step};
use crate::config::{Config, Nic};
use crate::error::refuse;
use crate::symbols::{self, Executable};
use crate::vm::state::{Activity, Crash};
use crate::vm::{self, KernelLayout, Machine, Medium};
use crate::workspace::{Sources, Workspace};
use crate::{cancel, diagnose};

/// Our ISO boots or halts at once, so only a starved host comes near this.
const OWN_BOOT_LIMIT: Duration = Duration::from_secs(180);
/// The least that another ISO's menu is given to count down.
const MENU_LIMIT: Duration = Duration::from_secs(20);

pub(crate) struct Trial<'a> {
    /// `Direct` becomes `Iso` when the kernel or the machine needs GRUB.
    pub(crate) boot: Boot,
    pub(crate) steps: &'a [Step],
    pub(crate) patience: Patience,
    /// Keeps the screen after each step.
    pub(crate) is_filmed: bool,
}

impl<'a> Trial<'a> {
    pub(crate) fn glance(boot: Boot, steps: &'a [Step]) -> Self {
        Self { boot, steps, patience: Patience::Glance, is_filmed: false }
    }

    pub(crate) fn thorough(boot: Boot, steps: &'a [Step]) -> Self {
        Self { boot, steps, patience: Patience::Thorough, is_filmed: false }
    }
}

/// What a build that linked has made.
pub(crate) struct Image<'a> {
    pub(crate) kernel: &'a [u8],
    /// In the build cache, once a boot or `compile` has needed one.
    pub(crate) iso: Option<&'a Path>,
}

pub(crate) struct Lab {
    /// Where the relative paths of the settings start.
    root: PathBuf,
    config: Config,
    builder: Builder,
    machine: Box<dyn Machine>,
    last_build: Option<Rc<Build>>,
    last_iso: Option<PathBuf>,
    session: Option<Session>,
}

impl Lab {
    /// Finds the machine, and starts nothing. It reads no source from `scratch`, and writes only in its `.maraging/`.
    pub(crate) fn new(scratch: &Workspace, config: &Config) -> Result<Self> {
        Ok(Self {
            root: scratch.root().into(),
            config: config.clone(),
            builder: Builder::new(scratch, config),
            machine: vm::open(scratch, config)?,
            last_build: None,
            last_iso: None,
            session: None,
        })
    }

    /// For people, as in `QEMU`.
    pub(crate) fn machine_name(&self) -> String {
        self.machine.name()
    }

    /// Gets a machine ready without waiting for it. Call it before a wait for the model.
    pub(crate) fn warm_up(&mut self) -> Result<()> {
        self.machine.warm_up()
    }

    /// Builds the kernel and its ISO without booting. It failed if a diagnostic is an error.
    pub(crate) fn compile(&mut self, sources: &Sources) -> Result<Vec<Diagnostic>> {
        Ok(match self.build(sources)? {
            Ok(build) => self
                .medium(&build, Boot::Iso, &Attachments::open(&self.root, &self.config)?)
                .map(|_| build.warnings.clone())?,
            Err(diagnostics) => diagnostics,
        })
    }

    /// `None` unless the last build was of these sources, and linked.
    pub(crate) fn image_of(&self, sources: &Sources) -> Option<Image<'_>> {
        let build = self.last_build.as_ref().filter(|build| build.sources == *sources)?;
        Some(Image { kernel: &build.executable.bytes, iso: self.last_iso.as_deref() })
    }

    /// Builds, boots afresh, runs the steps and observes. The guest stays, paused.
    pub(crate) fn run(&mut self, sources: &Sources, trial: &Trial<'_>) -> Result<Observation> {
        let start = Instant::now();
        self.refuse_impossible(trial.steps)?;
        if trial.boot == Boot::Direct {
            self.warm_up()?;
        }
        self.session = None;
        let build = match self.build(sources)? {
            Ok(build) => build,
            Err(diagnostics) => return Ok(build_failure(diagnostics, start)),
        };
        let attachments = Attachments::open(&self.root, &self.config)?;
        let needs_grub = build.needs_grub || !attachments.modules.is_empty() || !self.machine.boots_directly();
        let medium = self.medium(&build, if needs_grub { Boot::Iso } else { trial.boot }, &attachments)?;
        let built = Instant::now();
        self.boot(medium, Kernel::Built(build), Rc::new(attachments), OWN_BOOT_LIMIT)?;
        self.put_through(trial, start, built)
    }

    /// As `run`, for an image that was built elsewhere. It always boots through its own loader or GRUB.
    pub(crate) fn run_image(&mut self, image: ForeignImage, trial: &Trial<'_>) -> Result<Observation> {
        let start = Instant::now();
        self.refuse_impossible(trial.steps)?;
        let attachments = Rc::new(Attachments::open(&self.root, &self.config)?);
        let has_own_loader = image.medium.is_some();
        let kernel = image.executable.as_ref().map_or(&[][..], |executable| &executable.bytes);
        let medium = match image.medium.ok_or(()).map_err(|()| symbols::multiboot_header(kernel)) {
            Ok(medium) => medium,
            Err(Ok(_)) => Medium::Iso(self.builder.iso(kernel, &attachments.modules)?),
            Err(Err(problem)) => {
                let error = Diagnostic::error(None, format!("GRUB cannot load this kernel: {problem}"));
                return Ok(build_failure(vec![error], start));
            }
        };
        let built = Instant::now();
        let limit = if has_own_loader { self.timeout().max(MENU_LIMIT) } else { OWN_BOOT_LIMIT };
        self.boot(medium.clone(), Kernel::Foreign(image.executable.map(Rc::new)), attachments.clone(), limit)?;
        // A menu may be waiting for a key, which the steps can give.
        let gave_up =
            !self.machine.awaits_entry() && self.machine.state()?.activity == Activity::Crashed(Crash::NotEntered);
        if has_own_loader && gave_up {
            self.boot(medium, Kernel::Foreign(None), attachments, limit)?;
        }
        self.put_through(trial, start, built)
    }

    /// Whether there is a guest, and it runs these sources.
    pub(crate) fn is_running(&self, sources: &Sources) -> bool {
        matches!(&self.session, Some(Session { kernel: Kernel::Built(build), .. }) if build.sources == *sources)
    }

    /// Runs more steps on the guest, then observes; no steps is just a look, in which no guest time passes.
    /// After a final input step the guest settles; after a final `wait_ms` it does not.
    pub(crate) fn drive(&mut self, steps: &[Step]) -> Result<Observation> {
        let start = Instant::now();
        self.refuse_impossible(steps)?;
        let ends_in_input = steps.last().is_some_and(|step| !step.is_expectation());
        self.examine(steps, ends_in_input.then_some(Patience::Glance), start, start)
    }

    /// Watches the guest until it rests, then observes.
    pub(crate) fn come_to_rest(&mut self) -> Result<Observation> {
        let start = Instant::now();
        self.examine(&[], Some(Patience::Thorough), start, start)
    }

    /// `registers`, `gdt`, `idt`, `pic`, `paging`, `stack`, `nic`, a global's name, or an address such as `0xB8000`.
    pub(crate) fn inspect(&mut self, what: &str, bytes: Option<usize>) -> Result<String> {
        self.guest()?.inspect(what, bytes)
    }

    /// Ends the guest.
    pub(crate) fn stop(&mut self) -> Result<()> {
        self.session = None;
        self.machine.stop()
    }

    fn build(&mut self, sources: &Sources) -> Result<Built<Rc<Build>>> {
        self.last_iso = None;
        if let Some(build) = self.last_build.as_ref().filter(|build| build.sources == *sources) {
            return Ok(Ok(build.clone()));
        }
        let built = self.builder.build(sources)?.map(Rc::new);
        self.last_build = built.as_ref().ok().cloned();
        cancel::check()?;
        Ok(built)
    }

    fn medium(&mut self, build: &Build, boot: Boot, attachments: &Attachments) -> Result<Medium> {
        let executable = &build.executable;
        let iso = (boot == Boot::Iso).then(|| self.builder.iso(&executable.bytes, &attachments.modules)).transpose()?;
        self.last_iso.clone_from(&iso);
        let segments = || {
            executable
                .segments
                .iter()
                .map(|segment| (segment.physical, executable.contents(segment).to_vec()))
                .collect()
        };
        Ok(iso.map_or_else(|| Medium::Direct(segments()), Medium::Iso))
    }

    fn boot(&mut self, medium: Medium, kernel: Kernel, attachments: Rc<Attachments>, limit: Duration) -> Result<()> {
        cancel::check()?;
        self.session = None;
        let image = vm::Image { medium, drives: attachments.drives.clone(), kernel: kernel.executable().map(layout) };
        self.machine.boot(&image, Instant::now() + limit)?;
        self.session = Some(Session::new(kernel, Plan { image, limit, nic: self.config.nic, attachments }));
        Ok(())
    }

    fn put_through(&mut self, trial: &Trial<'_>, start: Instant, built: Instant) -> Result<Observation> {
        self.guest()?.session.film = trial.is_filmed.then(Vec::new);
        let seen = self.examine(trial.steps, Some(trial.patience), start, built)?;
        Ok(Observation { played: self.guest()?.session.film.take().unwrap_or_default(), ..seen })
    }

    fn examine(
        &mut self,
        steps: &[Step],
        finally: Option<Patience>,
        start: Instant,
        built: Instant,
    ) -> Result<Observation> {
        let mut guest = self.guest()?;
        let checks = guest.run_steps(steps, finally)?;
        if finally.is_some() || !steps.is_empty() {
            guest.catch_polling()?;
        }
        let observation = guest.observe(&checks)?;
        let timings_ms = Timings {
            build: milliseconds(built - start),
            boot: milliseconds(built.elapsed()),
            total: milliseconds(start.elapsed()),
        };
        Ok(Observation { checks, timings_ms, ..observation })
    }

    fn guest(&mut self) -> Result<Guest<'_>> {
        let timeout = self.timeout();
        Ok(Guest {
            machine: self.machine.as_mut(),
            session: self.session.as_mut().context("no kernel has been booted")?,
            timeout,
        })
    }

    fn timeout(&self) -> Duration {
        Duration::from_secs_f64(self.config.timeout_seconds)
    }

    /// Refuses steps that no kernel could pass on this machine.
    pub(crate) fn refuse_impossible(&self, steps: &[Step]) -> Result<()> {
        for step in steps {
            step.validate()?;
            if step.uses_network() && self.config.nic == Nic::None {
                refuse!(
                    "the step `{step}` needs a network card, and the machine has none; the user adds one with --nic rtl8139"
                );
            }
            if matches!(step, Step::ExpectCpu(CpuFact::Irq(_) | CpuFact::Vector(_))) && !self.machine.follows_traps() {
                refuse!("{} does not show interrupts as they happen; use --backend qemu", self.machine.name());
            }
            if let Some(why) = step.why_hopeless().filter(|_| self.config.font.is_none()) {
                refuse!("the step `{step}` can never pass: {why}. If the kernel draws it, name its font with --font");
            }
        }
        Ok(())
    }
}

fn layout(executable: &Executable) -> KernelLayout {
    let address = |name| executable.symbol(name).map(|symbol| symbol.address);
    let stack_guard =
        address("maraging_stack_guard").zip(address("maraging_stack_bottom")).map(|(start, end)| start..end);
    let first_bytes = executable.bytes_at(executable.entry()).iter().take(8).copied().collect();
    KernelLayout {
        entry: executable.physical_entry(),
        virtual_entry: executable.entry(),
        first_bytes,
        extent: executable.extent(),
        stack_guard,
    }
}

fn build_failure(diagnostics: Vec<Diagnostic>, start: Instant) -> Observation {
    let spent = milliseconds(start.elapsed());
    let timings_ms = Timings { build: spent, boot: 0, total: spent };
    Observation {
        diagnosis: diagnose::explain_build_failure(&diagnostics),
        diagnostics,
        timings_ms,
        ..Observation::default()
    }
}

fn milliseconds(span: Duration) -> u64 {
    span.as_millis() as u64
}
