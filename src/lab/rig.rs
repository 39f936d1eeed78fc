//! The `Lab`: builds the sources that it is given, boots, drives and observes. It touches no file of the user's.

use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::guest::{Guest, Kernel, Rest, Session};
use super::observation::{Diagnostic, Timings};
use super::{Boot, ForeignImage, Observation, Patience};
use crate::build::{Build, Builder, Built};
use crate::check::Step;
use crate::config::{Config, Nic};
use crate::error::refuse;
use crate::packets::Peer;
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
}

/// What a build that linked has made.
pub(crate) struct Image<'a> {
    pub(crate) kernel: &'a [u8],
    /// In the build cache, once a boot or `compile` has needed one.
    pub(crate) iso: Option<&'a Path>,
}

pub(crate) struct Lab {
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
            Ok(build) => self.medium(&build, Boot::Iso).map(|_| build.warnings.clone())?,
            Err(diagnostics) => diagnostics,
        })
    }

    /// `None` unless the last build linked.
    pub(crate) fn image(&self) -> Option<Image<'_>> {
        Some(Image { kernel: &self.last_build.as_ref()?.executable.bytes, iso: self.last_iso.as_deref() })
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
        let boot = if build.needs_grub || !self.machine.boots_directly() { Boot::Iso } else { trial.boot };
        let medium = self.medium(&build, boot)?;
        let built = Instant::now();
        self.boot(medium, Kernel::Built(build), OWN_BOOT_LIMIT)?;
        self.examine(trial.steps, Some(trial.patience), start, built)
    }

    /// As `run`, for an image that was built elsewhere. It always boots through its own loader or GRUB.
    pub(crate) fn run_image(&mut self, image: ForeignImage, trial: &Trial<'_>) -> Result<Observation> {
        let start = Instant::now();
        self.refuse_impossible(trial.steps)?;
        let (iso, executable, has_own_menu) = match image {
            ForeignImage::Iso(iso, executable) => (iso, executable, true),
            ForeignImage::Kernel(executable) => match symbols::multiboot_header(&executable.bytes) {
                Ok(_) => (self.builder.iso(&executable.bytes)?, Some(executable), false),
                Err(problem) => {
                    return Ok(build_failure(
                        vec![Diagnostic::error(None, format!("GRUB cannot load this kernel: {problem}"))],
                        start,
                    ));
                }
            },
        };
        let built = Instant::now();
        let limit = if has_own_menu { self.timeout().max(MENU_LIMIT) } else { OWN_BOOT_LIMIT };
        self.boot(Medium::Iso(iso.clone()), Kernel::Foreign(executable), limit)?;
        // A menu may be waiting for a key, which the steps can give.
        if has_own_menu && self.machine.state()?.activity == Activity::Crashed(Crash::NotEntered) {
            self.boot(Medium::Iso(iso), Kernel::Foreign(None), limit)?;
        }
        self.examine(trial.steps, Some(trial.patience), start, built)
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

    fn medium(&mut self, build: &Build, boot: Boot) -> Result<Medium> {
        let executable = &build.executable;
        let iso = (boot == Boot::Iso).then(|| self.builder.iso(&executable.bytes)).transpose()?;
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

    fn boot(&mut self, medium: Medium, kernel: Kernel, limit: Duration) -> Result<()> {
        cancel::check()?;
        self.session = None;
        let boot = if matches!(medium, Medium::Iso(_)) { Boot::Iso } else { Boot::Direct };
        self.machine.boot(&vm::Image { medium, kernel: kernel.executable().map(layout) }, Instant::now() + limit)?;
        let peer = (self.config.nic != Nic::None).then(Peer::default);
        self.session = Some(Session {
            kernel,
            boot,
            peer,
            nic_is_waking: self.config.nic == Nic::E1000,
            activity: Activity::Running,
            rest: Rest::Unknown,
            takes_input: false,
            got_keys: false,
            got_mouse: false,
            got_network_step: false,
        });
        Ok(())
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
        let observation = guest.observe()?;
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
        match steps.iter().find(|step| step.uses_network() && self.config.nic == Nic::None) {
            Some(step) => refuse!(
                "the step `{step}` needs a network card, and the machine has none; the user adds one with --nic rtl8139"
            ),
            None => steps.iter().try_for_each(Step::validate),
        }
    }
}

fn layout(executable: &Executable) -> KernelLayout {
    let address = |name| executable.symbol(name).map(|symbol| symbol.address);
    let stack_guard =
        address("maraging_stack_guard").zip(address("maraging_stack_bottom")).map(|(start, end)| start..end);
    KernelLayout { entry: executable.physical_entry(), extent: executable.extent(), stack_guard }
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
