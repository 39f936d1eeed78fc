//! One interface over the virtual machines.

mod qemu;
pub(crate) mod state;
mod virtualbox;

use std::ops::Range;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
use image::RgbImage;

use crate::config::{Backend, Config};
use crate::keys::{Button, Chord};
use crate::screen::TextScreen;
use crate::workspace::Workspace;
use state::{Activity, MachineState, Registers, Traps};

/// What to boot, and what is known about the kernel in it.
pub(crate) struct Image {
    pub(crate) medium: Medium,
    /// `None` for an ISO in which no kernel was found.
    pub(crate) kernel: Option<KernelLayout>,
}

pub(crate) enum Medium {
    Iso(PathBuf),
    /// Bytes for each physical address, loaded without a boot loader.
    Direct(Vec<(u32, Vec<u8>)>),
}

#[derive(Clone)]
pub(crate) struct KernelLayout {
    /// Physical address.
    pub(crate) entry: u32,
    /// Virtual addresses, from the first segment to the end of the last.
    pub(crate) extent: Range<u32>,
    /// Unused memory below the built-in stack.
    pub(crate) stack_guard: Option<Range<u32>>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum MouseEvent {
    /// Positive `dy` is down.
    Move {
        dx: i32,
        dy: i32,
    },
    Button {
        button: Button,
        down: bool,
    },
}

/// What the guest has written to its output ports since it booted.
#[derive(Clone, Debug, Default)]
pub(crate) struct PortOutput {
    /// COM1.
    pub(crate) serial: Tail,
    /// Port 0xE9.
    pub(crate) debug: Tail,
}

/// The start and the end of a stream that may never stop.
#[derive(Clone, Debug, Default)]
pub(crate) struct Tail {
    kept: Vec<u8>,
    pub(crate) total: usize,
}

impl Tail {
    const KEPT_EACH_END: usize = 32 << 10;

    pub(crate) fn push(&mut self, bytes: &[u8]) {
        self.total += bytes.len();
        self.kept.extend(bytes);
        if self.kept.len() > 2 * Self::KEPT_EACH_END {
            self.kept.drain(Self::KEPT_EACH_END..self.kept.len() - Self::KEPT_EACH_END);
        }
    }

    pub(crate) fn text(&self) -> String {
        String::from_utf8_lossy(&self.kept).replace("\r\n", "\n")
    }
}

/// A machine whose guest runs only inside these calls, and is paused between them.
///
/// What a back end cannot do is a `Refusal` that names the way out. Dropping a machine powers it off.
pub(crate) trait Machine {
    /// For people, as in `QEMU` or `VirtualBox VM "agentos"`.
    fn name(&self) -> String;

    /// Whether `Medium::Direct` works.
    fn boots_directly(&self) -> bool;

    /// Starts, without waiting, whatever makes the next direct boot quicker.
    fn warm_up(&mut self) -> Result<()>;

    /// Boots afresh, and returns as soon after the kernel's entry as the back end can tell.
    /// A kernel that is not entered by `deadline` shows as `Crash::NotEntered`.
    fn boot(&mut self, image: &Image, deadline: Instant) -> Result<()>;

    /// Lets the guest run for about `span` of its own time; less if it crashes or `deadline` passes.
    fn run(&mut self, span: Duration, deadline: Instant) -> Result<Activity>;

    /// The least `span` that is worth a call of `run`.
    fn shortest_run(&self) -> Duration;

    /// How long the guest has run since `boot` returned.
    fn guest_time(&self) -> Duration;

    /// Types at the pace that the guest reads, and gives up on a guest that has stopped reading.
    fn type_keys(&mut self, chords: &[Chord]) -> Result<()>;

    fn mouse(&mut self, event: MouseEvent) -> Result<()>;

    fn send_serial(&mut self, bytes: &[u8]) -> Result<()>;

    fn output(&mut self) -> Result<&PortOutput>;

    /// `None` in a graphics mode.
    fn text_screen(&mut self) -> Result<Option<TextScreen>>;

    fn picture(&mut self) -> Result<RgbImage>;

    fn registers(&mut self) -> Result<Registers>;

    fn state(&mut self) -> Result<MachineState>;

    /// Reads at a virtual address. `None` where nothing is mapped, or the back end cannot look.
    fn read_memory(&mut self, address: u32, length: usize) -> Result<Option<Vec<u8>>>;

    /// The traps so far, where the back end follows them as they happen.
    fn traps(&self) -> Option<&Traps> {
        None
    }

    /// Gives frames to the guest's network card, and returns those that it has sent since the last call.
    fn exchange_frames(&mut self, _frames: &[Vec<u8>]) -> Result<Vec<Vec<u8>>> {
        Ok(Vec::new())
    }

    /// The command register in the network card's PCI configuration, if there is a card.
    fn nic_command(&mut self) -> Result<Option<u16>> {
        Ok(None)
    }

    /// Ends the guest, if there is one, and leaves the machine as it was found.
    fn stop(&mut self) -> Result<()>;
}

/// The configured machine. `auto` is VirtualBox if it has the named VM or QEMU is missing.
pub(crate) fn open(workspace: &Workspace, config: &Config) -> Result<Box<dyn Machine>> {
    let virtualbox = match config.backend {
        Backend::Qemu => false,
        Backend::VirtualBox => true,
        Backend::Auto => virtualbox::is_installed() && (!qemu::is_installed() || virtualbox::has_vm(config)),
    };
    if virtualbox { virtualbox::open(workspace, config) } else { qemu::open(config) }
}
