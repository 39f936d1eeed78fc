//! A booted kernel: its machine, what is known about it, and its neighbour on the network.

use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::Boot;
use crate::build::Build;
use crate::packets::Peer;
use crate::symbols::{self, Executable};
use crate::text;
use crate::vm::Machine;
use crate::vm::state::Activity;

/// The peer answers between spans, so this is the longest that a guest waits for it.
const NETWORK_SPAN: Duration = Duration::from_millis(5);
/// QEMU's e1000 takes no frame for a second after its receiver is set up, and a pause drops those that wait.
const E1000_WAKE_UP: Duration = Duration::from_millis(1050);

pub(super) enum Kernel {
    Built(Rc<Build>),
    /// Built elsewhere; an ISO may hold no kernel that we can find.
    Foreign(Option<Executable>),
}

impl Kernel {
    pub(super) fn executable(&self) -> Option<&Executable> {
        match self {
            Self::Built(build) => Some(&build.executable),
            Self::Foreign(executable) => executable.as_ref(),
        }
    }

    /// The text of a source file, by its path in the debug information.
    pub(super) fn source(&self, path: &str) -> Option<String> {
        match self {
            Self::Built(build) => build.sources.text(symbols::short_name(path)).map(str::to_owned),
            Self::Foreign(_) => {
                crate::workspace::Sources::read_elsewhere(path.as_ref()).map(|bytes| text::decode(&bytes))
            }
        }
    }
}

/// How the last wait ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Rest {
    /// It was not watched until it came to rest.
    #[default]
    Unknown,
    Changing,
    /// Nothing visible has happened for a while.
    Still,
    /// Nothing can happen without input.
    Stuck,
}

/// What lasts from a boot to the next.
pub(super) struct Session {
    pub(super) kernel: Kernel,
    pub(super) boot: Boot,
    pub(super) peer: Option<Peer>,
    pub(super) nic_is_waking: bool,
    pub(super) activity: Activity,
    pub(super) rest: Rest,
    /// It has had the time to set its devices up.
    pub(super) takes_input: bool,
    pub(super) got_keys: bool,
    pub(super) got_mouse: bool,
    pub(super) got_network_step: bool,
}

pub(super) struct Guest<'a> {
    pub(super) machine: &'a mut dyn Machine,
    pub(super) session: &'a mut Session,
    /// The longest single wait.
    pub(super) timeout: Duration,
}

impl Guest<'_> {
    /// Runs for about `span` of guest time, or until `deadline`.
    pub(super) fn advance(&mut self, span: Duration, deadline: Instant) -> Result<()> {
        let end = self.machine.guest_time() + span;
        loop {
            let left = end.saturating_sub(self.machine.guest_time());
            let part = if self.session.peer.is_some() { left.min(NETWORK_SPAN) } else { left };
            self.session.activity = self.machine.run(part, deadline)?;
            self.transmit(|_, _| Vec::new())?;
            if part == left || self.is_over() || Instant::now() >= deadline {
                return Ok(());
            }
        }
    }

    /// Hands the guest's frames to the peer, and the peer's answers and `more` to the guest.
    pub(super) fn transmit(&mut self, more: impl FnOnce(&mut Peer, Duration) -> Vec<Vec<u8>>) -> Result<()> {
        let Some(peer) = &mut self.session.peer else { return Ok(()) };
        let now = self.machine.guest_time();
        let mut frames: Vec<_> =
            self.machine.exchange_frames(&[])?.iter().flat_map(|frame| peer.receive(frame, now)).collect();
        frames.extend(more(peer, now));
        if !frames.is_empty() && std::mem::take(&mut self.session.nic_is_waking) {
            self.session.activity = self.machine.run(E1000_WAKE_UP, Instant::now() + self.timeout * 3)?;
        }
        self.machine.exchange_frames(&frames).map(drop)
    }

    pub(super) fn is_storming(&self) -> bool {
        self.machine.traps().is_some_and(|traps| traps.storm().is_some())
    }

    /// More time would change nothing, whatever the input.
    pub(super) fn is_over(&self) -> bool {
        self.session.activity.is_final() || self.is_storming()
    }
}
