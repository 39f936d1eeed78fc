//! One boot: runs the guest in spans of its own time, and tells what state it is in.

use std::collections::HashMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::{Value, json};

use super::channels::{Channels, monitor, port_in, port_value};
use super::clock::{Clock, LONGEST_ALARM};
use super::timing::{self, LONG_SLICE, Timing};
use super::{log, turns};
use crate::base::cancel;
use crate::lab::vm::devices::DiskHistory;
use crate::lab::vm::state::{Activity, Crash, MachineState, Processor, Registers, Write};
use crate::lab::vm::{KernelLayout, Probe};

/// How long, in the host's time, a guest runs unexamined. Executing empty memory is so slow that no alarm would come.
const EXAMINE_EVERY: Duration = Duration::from_millis(100);
/// The start of several processors is left unbroken for no longer, in the host's time.
const LONGEST_UNBROKEN: Duration = Duration::from_secs(20);
/// What one of eight processors manages, byte by byte.
const FILLED_BYTES_PER_MICROSECOND: u128 = 4;

pub(super) struct Guest {
    pub(super) channels: Channels,
    pub(super) clock: Clock,
    pub(super) stops: Stops,
    pub(super) activity: Activity,
    pub(super) timing: Timing,
    pub(super) processors: Vec<Processor>,
    pub(super) attended: usize,
    pub(super) parking: Parking,
    /// Of the processor that is attended to.
    pub(super) registers: Registers,
    /// On RISC-V, by their names.
    pub(super) register_numbers: HashMap<String, usize>,
    pub(super) follows_a_loader: bool,
    /// It has been seen in `hlt`, so while it runs it has work to do.
    pub(super) has_idled: bool,
    /// Its start-up was taking new memory into use, page after page, when it last ran.
    pub(super) fills_memory: bool,
    /// The length of the processors' turns, as QEMU was last told it.
    slice: Duration,
}

/// What `parking.rs` keeps.
#[derive(Default)]
pub(super) struct Parking {
    pub(super) processors: Vec<usize>,
    /// With what each held.
    pub(super) words: Vec<(Range<u64>, Option<Vec<u8>>)>,
    pub(super) since: Duration,
    pub(super) lasts_for_the_filling: bool,
}

/// What `stops.rs` keeps.
#[derive(Default)]
pub(super) struct Stops {
    pub(super) kernel: Option<KernelLayout>,
    pub(super) is_entered: bool,
    pub(super) probe: Option<Probe>,
    /// What came out of the ports before the entry was the firmware's.
    pub(super) forgets_output: bool,
    pub(super) probe_stops: usize,
    /// How often the watch on RISC-V's finisher was tripped by something else.
    pub(super) false_alarms: usize,
    /// How often in a row the same state has written the same value to the watched memory.
    pub(super) idle_writes: (usize, Registers),
    /// A probe has halted the guest, which could run on.
    pub(super) is_held: bool,
    /// The instructions that may enter ring 3, and how often one has not.
    pub(super) returns: (Vec<u64>, usize),
    /// The instructions that may switch stacks, and the stack pointer before each that has run.
    pub(super) switches: (Vec<u64>, Vec<Option<u64>>),
    /// What the watched memory held at the last stop.
    pub(super) watched: Vec<u8>,
    pub(super) writes: Vec<Write>,
}

impl Guest {
    pub(super) fn new(mut channels: Channels, timing: Timing) -> Result<Self> {
        channels.lose_no_serial_output()?;
        channels.find_the_ram()?;
        channels.log.disk = DiskHistory::default();
        Ok(Self {
            clock: Clock::start(&mut channels)?,
            channels,
            stops: Stops::default(),
            activity: Activity::Running,
            timing,
            processors: Vec::new(),
            attended: 0,
            parking: Parking::default(),
            registers: Registers::default(),
            register_numbers: HashMap::new(),
            follows_a_loader: false,
            has_idled: false,
            fills_memory: false,
            slice: LONG_SLICE,
        })
    }

    /// Runs for `span` of guest time. An exception storm ends it early, since each turn of one costs a kilobyte of log.
    pub(super) fn run(&mut self, span: Duration, deadline: Instant) -> Result<()> {
        let end = self.clock.now() + span;
        if self.timing.slice.is_some() && self.clock.now().is_zero() && !span.is_zero() && !self.activity.is_final() {
            return self.run_unbroken();
        }
        while let Some(left) =
            end.checked_sub(self.clock.now()).filter(|left| !left.is_zero() && !self.activity.is_final())
        {
            cancel::check()?;
            self.run_once(left, None)?;
            if Instant::now() >= deadline || self.channels.log.traps.is_storming() {
                break;
            }
        }
        Ok(())
    }

    fn run_unbroken(&mut self) -> Result<()> {
        // The turns count from the kernel's entry, so they are the same with and without a loader.
        let is_halted = self.processors.last().is_none_or(|last| last.activity == Activity::Halted);
        if is_halted && !self.channels.board.arch.is_riscv() {
            turns::line_up(&mut self.channels, &self.clock, self.follows_a_loader)?;
        }
        self.start_turns_of(self.timing.slice.unwrap_or(LONG_SLICE))?;
        let deadline = Instant::now() + LONGEST_UNBROKEN;
        let is_early = |guest: &Self| guest.clock.now() < guest.timing.unbroken && Instant::now() < deadline;
        while is_early(self) && !self.activity.is_final() && !self.channels.log.traps.is_storming() {
            self.run_until(self.timing.unbroken - self.clock.now(), None, deadline)?;
            cancel::check()?;
        }
        Ok(())
    }

    fn start_turns_of(&mut self, slice: Duration) -> Result<()> {
        self.slice = slice;
        turns::start(&mut self.channels, slice)
    }

    /// Runs until the alarm or the next examination. Returns whether `input`, a QMP command, arrived while the guest ran.
    pub(super) fn run_once(&mut self, span: Duration, input: Option<&Value>) -> Result<bool> {
        self.run_until(span, input, Instant::now() + EXAMINE_EVERY)
    }

    fn run_until(&mut self, span: Duration, input: Option<&Value>, deadline: Instant) -> Result<bool> {
        if input.is_some() {
            self.unpark()?;
        }
        let all_rest = self.activity == Activity::Idle && span > LONG_SLICE;
        let slice = self.timing.slice.map(|usual| match () {
            _ if self.runs_alone() => LONGEST_ALARM,
            _ if self.awaits_entry() || all_rest => LONG_SLICE,
            _ => usual,
        });
        slice.filter(|slice| *slice != self.slice).map(|slice| self.start_turns_of(slice)).transpose()?;
        self.clock.set_alarm(&mut self.channels, span, input.is_some())?;
        let (start, in_use) = (self.clock.now(), self.channels.ram.bytes_in_use());
        let (status, delivered) = self.resume(input, deadline)?;
        let (taken, spent) = (self.channels.ram.bytes_in_use().saturating_sub(in_use), self.clock.now() - start);
        self.fills_memory = !self.channels.log.traps.ring_3_has_run
            && u128::from(taken) > FILLED_BYTES_PER_MICROSECOND * spent.max(LONG_SLICE).as_micros();
        let was_for_the_parked = self.review_parking(status == "debug")?;
        if status == "debug" && !was_for_the_parked {
            self.on_stop()?;
        } else if self.activity == Activity::Running && self.is_in_empty_memory()? {
            self.activity = Activity::Crashed(Crash::Runaway);
        } else if self.awaits_entry() {
            self.notice_other_entry()?;
        }
        // The guest has run on for a moment, which on a real exit device it would not have.
        if let Some(code) = self.channels.exit_code() {
            self.activity = Activity::Exited(code);
        }
        Ok(delivered)
    }

    /// Lets the guest run until it stops or `deadline` passes. Returns QEMU's status, and whether `input` was taken.
    fn resume(&mut self, input: Option<&Value>, deadline: Instant) -> Result<(String, bool)> {
        let may_be_nudged =
            self.timing.slice.is_some() && self.clock.now() >= self.timing.unbroken && !self.runs_alone();
        let nudge = timing::nudge(self.channels.version).filter(|_| may_be_nudged);
        let (some_only, channels) = (self.resuming_the_others(), &mut self.channels);
        channels.stopped = false;
        channels.send_gdb(some_only.as_slice());
        let all = some_only.is_none().then(|| json!({ "execute": "cont" }));
        let commands: Vec<Value> = all.into_iter().chain(input.cloned()).collect();
        let delivered = channels.qmp_all(&commands)?.iter().all(|answer| answer.get("error").is_none());
        let is_over = |channels: &Channels| {
            channels.stopped
                || channels.log.traps.is_storming()
                || channels.log.traps.may_have_an_interrupt_storm()
                || channels.exit_code().is_some()
                || cancel::requested()
        };
        let every = nudge.as_ref().map_or(EXAMINE_EVERY, |(every, _)| *every);
        while !channels.wait(deadline.min(Instant::now() + every), is_over)? && Instant::now() < deadline {
            nudge.iter().for_each(|(_, commands)| channels.send_qmp(commands));
        }
        if !channels.stopped {
            channels.qmp(json!({ "execute": "stop" }))?;
        }
        // As in `VM status: paused (debug)`.
        let status = channels.gdb(&[monitor("info status")])?.swap_remove(0);
        let status = status.split(['(', ')']).nth(1).unwrap_or_default().to_owned();
        let start = self.clock.now();
        self.look_at_processors(status == "debug")?;
        self.channels.log.traps.judge_interrupts(self.clock.now() - start);
        let channels = &self.channels;
        self.activity = match (status.as_str(), channels.shutdown_reason.as_deref()) {
            _ if channels.log.triple_fault => Activity::Crashed(Crash::TripleFault),
            (_, Some("guest-reset")) => Activity::Crashed(Crash::Reset),
            (_, Some(_)) | ("suspended", _) => Activity::PoweredOff,
            ("internal-error" | "io-error" | "guest-panicked", _) => {
                Activity::Crashed(Crash::Hypervisor(format!("QEMU stopped with the status {status}")))
            }
            _ => self.joint_activity(),
        };
        self.has_idled |= self.activity == Activity::Idle;
        Ok((status, delivered))
    }

    pub(super) fn read_memory(&mut self, address: u64, length: usize) -> Result<Option<Vec<u8>>> {
        if self.channels.board.arch.is_riscv() {
            return Ok(self.read_on_virt(address, length));
        }
        self.channels.read_memory(address, length)
    }

    fn is_in_empty_memory(&mut self) -> Result<bool> {
        // On RISC-V zeros are no instruction.
        if self.registers.hart.is_some() {
            return Ok(false);
        }
        let code = self.read_memory(self.registers.linear_ip(), 16)?;
        // Where no memory is, the processor reads zeros and the stub reads nothing.
        Ok(code.map_or(!self.registers.paging_on(), |code| code == [0; 16]))
    }

    /// QEMU lists each block of code as it translates it. The command replaces all that is logged, so the second
    /// one turns traces on again; a QEMU that has none refuses it, and keeps the first.
    pub(super) fn log_instructions(&mut self) -> Result<()> {
        const LOG: &str = "log int,cpu_reset,in_asm";
        self.channels.gdb(&[monitor(LOG), monitor(&format!("{LOG},trace:ide_sector_read"))]).map(drop)
    }

    pub(super) fn effort(&self) -> Duration {
        self.channels.child.processor_time().unwrap_or_default()
    }

    pub(super) fn progress(&mut self) -> Result<u64> {
        let drives = self.channels.gdb(&[monitor("info blockstats")])?.swap_remove(0);
        let counts = drives.split_whitespace().filter_map(|word| word.split_once('='));
        let moved = counts.filter(|(name, _)| ["rd_bytes", "wr_bytes"].contains(name));
        // Once programs run, more memory in use is their work and no longer the start-up's.
        let memory = if self.channels.log.traps.ring_3_has_run { 0 } else { self.channels.ram.bytes_in_use() };
        Ok(moved.flat_map(|(_, bytes)| bytes.parse::<u64>()).sum::<u64>() + memory)
    }

    /// The guest is caught at two places in its loop, so the frames around the stack pointer may differ.
    pub(super) fn memory_rests(&mut self) -> Result<bool> {
        const MOMENT: Duration = Duration::from_millis(1);
        const FRAME_BYTES: u64 = 512;
        let (attended, mut stacks) = (self.attended, Vec::new());
        for index in 0..self.processors.len() {
            self.attend_to(index)?;
            stacks.extend(self.channels.physical_address(self.registers.sp)?);
        }
        let outside_stack = |guest: &Self| {
            let mut contents = guest.channels.ram.contents()?;
            for (start, bytes) in &mut contents {
                for stack in &stacks {
                    let offset = |address: u64| (address.saturating_sub(*start) as usize).min(bytes.len());
                    let frames = offset(stack.saturating_sub(FRAME_BYTES))..offset(stack + FRAME_BYTES);
                    bytes[frames].fill(0);
                }
            }
            Some(contents)
        };
        let Some(before) = outside_stack(self) else { return Ok(false) };
        self.run(MOMENT, Instant::now() + EXAMINE_EVERY)?;
        self.attend_to(attended)?;
        Ok(Some(before) == outside_stack(self))
    }

    pub(super) fn ps2_status(&mut self) -> Result<u8> {
        Ok(port_value(&self.channels.gdb(&[port_in('b', 0x64)])?[0]) as u8)
    }

    pub(super) fn state(&mut self) -> Result<MachineState> {
        if self.channels.board.arch.is_riscv() {
            return Ok(self.last_known_state());
        }
        let pics = log::pics(&self.channels.gdb(&[monitor("info pic")])?[0]);
        Ok(MachineState { pics, ps2_status: Some(self.ps2_status()?), ..self.last_known_state() })
    }

    pub(super) fn last_known_state(&self) -> MachineState {
        let (mut activity, mut traps) = (self.activity.clone(), self.channels.log.traps.clone());
        let started: Vec<_> = self.processors.iter().filter(|one| one.has_started).map(|one| &one.registers).collect();
        if started.len() > 1 {
            traps = traps.on(&self.registers, &started);
            if activity == self.joint_activity() {
                activity = self.processors[self.attended].activity.clone();
            }
        }
        let registers = self.outside_the_firmware(&self.registers).unwrap_or_else(|| self.registers.clone());
        MachineState { activity, registers, traps, pics: None, ps2_status: None }
    }
}
