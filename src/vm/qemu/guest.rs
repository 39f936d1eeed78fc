//! One boot: enters the kernel, runs it in spans of guest time, and catches what QEMU would let run on.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::{Value, json};

use super::channels::{Channels, monitor, port_in, port_out, port_value, write_memory};
use super::clock::Clock;
use super::display;
use super::launch::{self, PARKING_ENTRY, Pace};
use super::log::{self, Log};
use crate::cancel;
use crate::config::Config;
use crate::vm::state::{Activity, Crash, MachineState, Registers};
use crate::vm::{KernelLayout, PortOutput};

const BOOT_SECTOR: u32 = 0x7C00;
/// What a Multiboot 1 or 2 loader leaves in EAX.
const LOADER_MAGICS: [u32; 2] = [0x2BAD_B002, 0x36D7_6289];
/// A menu without a timeout, as the tutorials have it, would wait for ever.
const GRUB_MENU: &str = "to boot the selected OS";
const WRITE_AS_KEYBOARD: u32 = 0xD2;
const ENTER: u32 = 0x1C;
/// How long, in the host's time, a guest runs unexamined. Executing empty memory is so slow that no alarm would come.
const EXAMINE_EVERY: Duration = Duration::from_millis(100);

fn breakpoint(set: bool, address: u32) -> String {
    format!("{}1,{address:x},1", if set { 'Z' } else { 'z' })
}

/// Watches the guard below the stack, and the start of the code, which a frame too large for the guard runs into.
fn stack_watchpoints(set: bool, kernel: &KernelLayout) -> Vec<String> {
    let ranges = kernel.stack_guard.iter().flat_map(|guard| [guard.clone(), kernel.entry..kernel.entry + 64]);
    ranges.map(|range| format!("{}2,{:x},{:x}", if set { 'Z' } else { 'z' }, range.start, range.len())).collect()
}

/// A QEMU on its way through the firmware to a first breakpoint. Nobody has to wait for it meanwhile.
pub(super) struct Starting(Channels);

impl Starting {
    /// Without an ISO it stops in the placeholder kernel, so it holds no build that could go stale.
    pub(super) fn new(program: &Path, config: &Config, iso: Option<&Path>, pace: Pace) -> Result<Self> {
        let mut channels = Channels::new(launch::launch(program, config, iso, pace)?)?;
        channels.send_gdb(&[breakpoint(true, if iso.is_some() { BOOT_SECTOR } else { PARKING_ENTRY }), "c".into()]);
        Ok(Self(channels))
    }

    fn arrive(self, breakpoint_at: u32) -> Result<Guest> {
        let mut channels = self.0;
        channels.wait_for_qemu(|channels| channels.stub_saw_stop)?;
        // The answer comes after the event for this stop, which must not be taken for the next one.
        channels.qmp(json!({ "execute": "query-status" }))?;
        channels.gdb(&[breakpoint(false, breakpoint_at)])?;
        let clock = Clock::start(&mut channels)?;
        Ok(Guest {
            channels,
            clock,
            kernel: None,
            activity: Activity::Running,
            registers: Registers::default(),
            code_base: 0,
            has_idled: false,
        })
    }

    /// Puts the kernel into memory, and has the placeholder jump to it.
    pub(super) fn load(self, segments: &[(u32, Vec<u8>)], kernel: &KernelLayout) -> Result<Guest> {
        const JUMP: u8 = 0xE9;
        let mut guest = self.arrive(PARKING_ENTRY)?;
        let jump = [&[JUMP], &kernel.entry.wrapping_sub(PARKING_ENTRY + 5).to_le_bytes()[..]].concat();
        let writes = segments.iter().flat_map(|(address, bytes)| write_memory(*address, bytes));
        guest.channels.gdb(&writes.chain(write_memory(PARKING_ENTRY, &jump)).collect::<Vec<_>>())?;
        guest.enter(kernel)?;
        Ok(guest)
    }

    /// Runs the boot loader up to the kernel's entry, if that is known.
    pub(super) fn boot_iso(self, kernel: Option<&KernelLayout>, deadline: Instant) -> Result<Guest> {
        let mut guest = self.arrive(BOOT_SECTOR)?;
        let Some(kernel) = kernel else { return Ok(guest) };
        guest.channels.gdb(&[breakpoint(true, kernel.entry)])?;
        let mut has_chosen = false;
        while Instant::now() < deadline {
            cancel::check()?;
            let (status, _) = guest.resume(None, deadline.min(Instant::now() + EXAMINE_EVERY * 3))?;
            if status == "debug" {
                guest.channels.gdb(&[breakpoint(false, kernel.entry)])?;
                if LOADER_MAGICS.contains(&guest.registers.eax) {
                    guest.enter(kernel)?;
                    return Ok(guest);
                }
                // GRUB unpacks itself where kernels are loaded, and has come by the same address.
                guest.channels.stopped = false;
                guest.channels.send_gdb(&["s".into()]);
                guest.channels.wait_for_qemu(|channels| channels.stopped)?;
                guest.channels.gdb(&[breakpoint(true, kernel.entry)])?;
            } else if guest.activity.is_final() {
                break;
            } else if !has_chosen
                && display::text_screen(&mut guest.channels)?.is_some_and(|screen| screen.text().contains(GRUB_MENU))
            {
                // Put straight into the controller, so that no release is left for the kernel to trip over.
                guest.channels.gdb(&[port_out('b', 0x64, WRITE_AS_KEYBOARD), port_out('b', 0x60, ENTER)])?;
                has_chosen = true;
            }
        }
        guest.activity = Activity::Crashed(Crash::NotEntered);
        Ok(guest)
    }
}

pub(super) struct Guest {
    pub(super) channels: Channels,
    pub(super) clock: Clock,
    /// Once it has been entered.
    kernel: Option<KernelLayout>,
    pub(super) activity: Activity,
    pub(super) registers: Registers,
    /// The base of the code segment.
    code_base: u32,
    /// It has been seen in `hlt`, so while it runs it has work to do.
    pub(super) has_idled: bool,
}

impl Guest {
    /// Forgets what the firmware and the loader did, and sets the guards.
    fn enter(&mut self, kernel: &KernelLayout) -> Result<()> {
        self.channels.gdb(&[stack_watchpoints(true, kernel), vec![breakpoint(true, 0)]].concat())?;
        self.clock = Clock::start(&mut self.channels)?;
        (self.channels.log, self.channels.output) = (Log::default(), PortOutput::default());
        (self.kernel, self.has_idled) = (Some(kernel.clone()), false);
        Ok(())
    }

    /// Runs for `span` of guest time. An exception storm ends it early, since each turn of one costs a kilobyte of log.
    pub(super) fn run(&mut self, span: Duration, deadline: Instant) -> Result<()> {
        let end = self.clock.now() + span;
        while let Some(left) =
            end.checked_sub(self.clock.now()).filter(|left| !left.is_zero() && !self.activity.is_final())
        {
            cancel::check()?;
            self.run_once(left, None)?;
            if Instant::now() >= deadline || self.channels.log.traps.storm().is_some() {
                break;
            }
        }
        Ok(())
    }

    /// Runs until the alarm or the next examination. Returns whether `input`, a QMP command, arrived while the guest ran.
    pub(super) fn run_once(&mut self, span: Duration, input: Option<&Value>) -> Result<bool> {
        self.clock.set_alarm(&mut self.channels, span, input.is_some())?;
        let (status, delivered) = self.resume(input, Instant::now() + EXAMINE_EVERY)?;
        let crash = match status.as_str() {
            "debug" => self.guard_hit()?,
            _ if self.activity == Activity::Running && self.is_in_empty_memory()? => Some(Crash::Runaway),
            _ => None,
        };
        if let Some(crash) = crash {
            self.activity = Activity::Crashed(crash);
        }
        Ok(delivered)
    }

    /// Lets the guest run until it stops or `deadline` passes. Returns QEMU's status, and whether `input` was taken.
    fn resume(&mut self, input: Option<&Value>, deadline: Instant) -> Result<(String, bool)> {
        let channels = &mut self.channels;
        channels.stopped = false;
        let commands: Vec<Value> = [json!({ "execute": "cont" })].into_iter().chain(input.cloned()).collect();
        let delivered = channels.qmp_all(&commands)?.iter().all(|answer| answer.get("error").is_none());
        let storming = |channels: &Channels| channels.log.traps.storm().is_some();
        if !channels.wait(deadline, |channels| channels.stopped || storming(channels))? || !channels.stopped {
            channels.qmp(json!({ "execute": "stop" }))?;
        }
        let status =
            channels.qmp(json!({ "execute": "query-status" }))?["status"].as_str().unwrap_or_default().to_owned();
        let answers = channels.gdb(&[monitor("info registers"), self.clock.query()])?;
        self.clock.update(&answers[1]);
        let (registers, in_hlt) = log::registers(&answers[0]);
        self.activity = match (status.as_str(), channels.shutdown_reason.as_deref()) {
            _ if channels.log.triple_fault => Activity::Crashed(Crash::TripleFault),
            (_, Some("guest-reset")) => Activity::Crashed(Crash::Reset),
            (_, Some(_)) | ("suspended", _) => Activity::PoweredOff,
            ("internal-error" | "io-error" | "guest-panicked", _) => {
                Activity::Crashed(Crash::Hypervisor(format!("QEMU stopped with the status {status}")))
            }
            _ if !in_hlt => Activity::Running,
            _ if registers.interrupts_on() => Activity::Idle,
            _ => Activity::Halted,
        };
        (self.registers, self.code_base) = (registers, log::code_base(&answers[0]));
        self.has_idled |= self.activity == Activity::Idle;
        Ok((status, delivered))
    }

    /// A guard that was tripped by something legitimate is taken away.
    fn guard_hit(&mut self) -> Result<Option<Crash>> {
        let registers = &self.registers;
        let removals = match &self.kernel {
            Some(kernel @ KernelLayout { stack_guard: Some(guard), .. }) if registers.eip != 0 => {
                let is_our_stack =
                    registers.esp >= guard.start || (guard.start..kernel.extent.end).contains(&registers.ebp);
                if is_our_stack && registers.esp < guard.end + 64 {
                    return Ok(Some(Crash::StackOverflow));
                }
                stack_watchpoints(false, kernel)
            }
            _ => {
                // With paging, address 0 may hold a real program, or fault properly.
                let is_low_memory = !registers.paging_on()
                    || self.channels.gdb(&[monitor("gva2gpa 0")])?[0].trim().trim_end_matches(['0', 'x']) == "gpa: ";
                if registers.eip == 0 && registers.protected_mode() && is_low_memory {
                    return Ok(Some(Crash::NullCall));
                }
                vec![breakpoint(false, 0)]
            }
        };
        self.channels.gdb(&removals)?;
        Ok(None)
    }

    fn is_in_empty_memory(&mut self) -> Result<bool> {
        if self.kernel.is_none() || !self.registers.protected_mode() {
            return Ok(false);
        }
        let code = self.channels.read_memory(self.code_base.wrapping_add(self.registers.eip), 16)?;
        // Where no memory is, the processor reads zeros and the stub reads nothing.
        Ok(code.map_or(!self.registers.paging_on(), |code| code == [0; 16]))
    }

    pub(super) fn ps2_status(&mut self) -> Result<u8> {
        Ok(port_value(&self.channels.gdb(&[port_in('b', 0x64)])?[0]) as u8)
    }

    pub(super) fn state(&mut self) -> Result<MachineState> {
        let pics = log::pics(&self.channels.gdb(&[monitor("info pic")])?[0]);
        Ok(MachineState { pics, ps2_status: Some(self.ps2_status()?), ..self.last_known_state() })
    }

    pub(super) fn last_known_state(&self) -> MachineState {
        let (activity, registers, traps) =
            (self.activity.clone(), self.registers.clone(), self.channels.log.traps.clone());
        MachineState { activity, registers, traps, pics: None, ps2_status: None }
    }
}
