//! Waits for the guest without a fixed sleep: runs it in growing spans, and notices when it has come to rest.

use std::time::{Duration, Instant};

use anyhow::Result;
use image::RgbImage;

use super::guest::{Guest, Rest};
use crate::diagnose;
use crate::screen::TextScreen;
use crate::vm::state::{Activity, Registers};

const LONGEST_SPAN: Duration = Duration::from_millis(100);
/// Longer than the slowest tick of the PC's timer.
const TICK: Duration = Duration::from_millis(60);
/// Samples of a busy guest that are taken close together, to find a loop that makes no progress.
const CLOSE_SAMPLES: usize = 8;
const MAX_SAMPLES: usize = 64;
/// The timer, the clock and the VGA's retrace: a loop that reads one of them is waiting for time to pass.
const TIME_PORTS: [u16; 8] = [0x40, 0x41, 0x42, 0x43, 0x61, 0x70, 0x71, 0x3DA];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Patience {
    /// Pauses an animation early, so that a game is not over before the first move.
    Glance,
    /// Watches for some seconds of guest time, so that a late crash is seen.
    Thorough,
}

impl Patience {
    /// How long nothing may change before the guest is still, and how long it is watched while it does change.
    /// A busy guest may be drawing slowly, and costs real time; an idle one skips ahead.
    fn limits(self, activity: &Activity) -> (Duration, Duration) {
        let (quiet, changing) = match (self, activity) {
            (Self::Glance, Activity::Idle) => (300, 200),
            (Self::Glance, _) => (300, 1000),
            (Self::Thorough, Activity::Idle) => (2100, 3000),
            (Self::Thorough, _) => (1100, 3000),
        };
        (Duration::from_millis(quiet), Duration::from_millis(changing))
    }
}

/// All that a guest has put out so far.
#[derive(PartialEq)]
pub(super) struct Look {
    pub(super) text: Option<TextScreen>,
    /// Only in a graphics mode.
    pub(super) picture: Option<RgbImage>,
    other_output: usize,
}

impl Look {
    fn take(guest: &mut Guest<'_>) -> Result<Self> {
        let text = guest.machine.text_screen()?;
        let picture = if text.is_none() { Some(guest.machine.picture()?) } else { None };
        let ports = guest.machine.output()?;
        let other_output =
            ports.serial.total + ports.debug.total + guest.session.peer.as_ref().map_or(0, |peer| peer.counts().0);
        Ok(Self { text, picture, other_output })
    }

    fn is_empty(&self) -> bool {
        self.other_output == 0
            && self.text.as_ref().map_or_else(|| self.picture.as_ref().is_none_or(is_black), TextScreen::is_blank)
    }
}

pub(super) fn is_black(picture: &RgbImage) -> bool {
    const ZEROS: [u8; 4096] = [0; 4096];
    picture.chunks(ZEROS.len()).all(|part| part == &ZEROS[..part.len()])
}

/// The registers, the top of the stack and the start of the kernel's data.
type Sample = (Registers, Vec<u8>);

pub(super) struct Watch {
    pub(super) look: Look,
    start: Duration,
    deadline: Instant,
    span: Duration,
    last_change: Duration,
    /// How many traps there have been, and when that last grew.
    traps: (u64, Duration),
    samples: Vec<Sample>,
    /// Whether a sample has come up twice.
    repeats: bool,
    reads_time: bool,
}

impl Watch {
    pub(super) fn new(guest: &mut Guest<'_>) -> Result<Self> {
        let now = guest.machine.guest_time();
        Ok(Self {
            look: Look::take(guest)?,
            start: now,
            deadline: Instant::now() + guest.timeout,
            span: guest.machine.shortest_run(),
            last_change: now,
            traps: (trap_count(guest), now),
            samples: Vec::new(),
            repeats: false,
            reads_time: false,
        })
    }

    /// Runs one span and looks again. False, with `rest` set, if more waiting is of no use or the time is up.
    pub(super) fn advance(&mut self, guest: &mut Guest<'_>) -> Result<bool> {
        let now = guest.machine.guest_time();
        if guest.is_over() || self.is_stuck(guest) {
            guest.session.rest = Rest::Stuck;
            return Ok(false);
        }
        if now - self.start >= guest.timeout || Instant::now() >= self.deadline {
            guest.session.rest =
                if (now - self.last_change) * 2 > now - self.start { Rest::Still } else { Rest::Changing };
            return Ok(false);
        }
        guest.advance(self.span, self.deadline)?;
        guest.session.rest = Rest::Unknown;
        let (now, look) = (guest.machine.guest_time(), Look::take(guest)?);
        if look != self.look {
            (self.look, self.last_change, self.repeats) = (look, now, false);
            self.samples.clear();
        }
        if trap_count(guest) != self.traps.0 {
            self.traps = (trap_count(guest), now);
        }
        let is_busy = guest.session.activity == Activity::Running && guest.machine.traps().is_some();
        if is_busy && !self.repeats && self.samples.len() < MAX_SAMPLES {
            self.sample(guest)?;
        }
        let sampling_closely = is_busy && !self.repeats && (2..CLOSE_SAMPLES).contains(&self.samples.len());
        let shortest = guest.machine.shortest_run();
        self.span = if sampling_closely { shortest } else { (now - self.start).min(LONGEST_SPAN).max(shortest) };
        Ok(true)
    }

    fn sample(&mut self, guest: &mut Guest<'_>) -> Result<()> {
        const STACK_BYTES: usize = 512;
        const DATA_BYTES: usize = 8 << 10;
        let registers = guest.machine.registers()?;
        self.reads_time |= TIME_PORTS.contains(&(registers.edx as u16))
            || polled_port(guest)?.is_some_and(|port| TIME_PORTS.contains(&port));
        let data = guest
            .session
            .kernel
            .executable()
            .and_then(|executable| executable.segments.iter().find(|segment| segment.writable));
        let mut memory = guest.machine.read_memory(registers.esp, STACK_BYTES)?.unwrap_or_default();
        if let Some(segment) = data {
            memory.extend(
                guest
                    .machine
                    .read_memory(segment.addresses.start, segment.addresses.len().min(DATA_BYTES))?
                    .unwrap_or_default(),
            );
        }
        let sample = (registers, memory);
        self.repeats = self.samples.contains(&sample);
        self.samples.push(sample);
        Ok(())
    }

    /// It is halted, or loops through the same states, and no interrupt comes to change that.
    fn is_stuck(&self, guest: &Guest<'_>) -> bool {
        let (now, session) = (guest.machine.guest_time(), &guest.session);
        // Firmware and boot loaders wait for disks and clocks in ways that the samples cannot see.
        if guest.machine.traps().is_none() || session.kernel.executable().is_none() {
            return false;
        }
        let undisturbed = now - self.traps.1.max(self.last_change) >= TICK;
        match self.samples.last() {
            _ if session.activity == Activity::Idle => undisturbed,
            Some((registers, _)) => {
                self.repeats
                    && !self.reads_time
                    && (undisturbed || (!registers.interrupts_on() && session.peer.is_none()))
            }
            None => false,
        }
    }
}

fn trap_count(guest: &Guest<'_>) -> u64 {
    guest.machine.traps().map_or(0, |traps| traps.seen.values().map(|(count, _)| count).sum())
}

/// The port that the guest has just read, if it has.
fn polled_port(guest: &mut Guest<'_>) -> Result<Option<u16>> {
    let registers = guest.machine.registers()?;
    let before = guest.machine.read_memory(registers.eip.wrapping_sub(2), 2)?.unwrap_or_default();
    Ok(diagnose::port_just_read(&before, &registers))
}

impl Guest<'_> {
    /// Runs until the guest halts, crashes or goes still, or has kept changing for as long as `patience` allows.
    pub(super) fn settle(&mut self, patience: Patience) -> Result<()> {
        let mut watch = Watch::new(self)?;
        // A boot loader that is not ours may pause for seconds between its screens.
        let is_unknown = self.session.kernel.executable().is_none() && !self.session.takes_input;
        while watch.advance(self)? {
            let is_empty = watch.look.is_empty();
            let patience = if is_empty || is_unknown { Patience::Thorough } else { patience };
            let (quiet, changing) = patience.limits(&self.session.activity);
            let now = self.machine.guest_time();
            let may_yet_print =
                is_empty && self.session.activity == Activity::Running && !watch.repeats && !self.session.takes_input;
            if now - watch.last_change >= quiet && !may_yet_print {
                self.session.rest = Rest::Still;
                break;
            }
            if watch.last_change - watch.start >= changing && !self.is_over() {
                self.session.rest = Rest::Changing;
                break;
            }
        }
        self.session.takes_input = true;
        Ok(())
    }

    /// Stops a guest that waits in a loop just after it has read a port, if it reads one. That costs it no progress.
    pub(super) fn catch_polling(&mut self) -> Result<()> {
        const TRIES: usize = 24;
        if self.machine.traps().is_none() || !matches!(self.session.rest, Rest::Still | Rest::Stuck) {
            return Ok(());
        }
        let mut places = Vec::new();
        while places.len() < TRIES
            && self.session.activity == Activity::Running
            && !self.is_storming()
            && polled_port(self)?.is_none()
        {
            let eip = self.machine.registers()?.eip;
            let is_jump_to_self = self.machine.read_memory(eip, 2)?.is_some_and(|code| code == [0xEB, 0xFE]);
            places.push(eip);
            if is_jump_to_self || (places.len() == TRIES / 2 && places.iter().all(|&place| place == eip)) {
                break;
            }
            self.advance(Duration::from_micros(50 + 7 * places.len() as u64), Instant::now() + self.timeout)?;
        }
        Ok(())
    }
}
