//! From a QEMU that has just started to the kernel's entry, through any boot loader or none.

use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::json;

use super::channels::{Channels, breakpoint, port_out, write_memory};
use super::clock::Clock;
use super::display;
use super::guest::Guest;
use super::launch::{Launched, PARKING_ENTRY};
use crate::cancel;
use crate::vm::state::{Activity, Crash};
use crate::vm::{KernelLayout, Medium};

const BOOT_SECTOR: u32 = 0x7C00;
/// A menu without a timeout, as the tutorials have it, would wait for ever.
const GRUB_MENU: &str = "to boot the selected OS";
const WRITE_AS_KEYBOARD: u32 = 0xD2;
const ENTER: u32 = 0x1C;
const LOADER_SPAN: Duration = Duration::from_millis(250);
/// A loader that shows no progress for this long, in its own time or the host processor's, waits for a key or hangs.
const LOADER_QUIET: Duration = Duration::from_secs(4);

/// A QEMU on its way through the firmware to a first breakpoint. Nobody has to wait for it meanwhile.
pub(super) struct Starting(Channels);

impl Starting {
    /// For a direct boot it stops in the placeholder kernel, so it holds no build that could go stale.
    pub(super) fn new(launched: Launched, medium: &Medium) -> Result<Self> {
        let mut channels = Channels::new(launched)?;
        let stop = if matches!(medium, Medium::Direct(_)) { PARKING_ENTRY } else { BOOT_SECTOR };
        channels.send_gdb(&[breakpoint(true, stop), "c".into()]);
        Ok(Self(channels))
    }

    fn arrive(self, breakpoint_at: u32) -> Result<Guest> {
        let mut channels = self.0;
        channels.wait_for_qemu(|channels| channels.stub_saw_stop)?;
        // The answer comes after the event for this stop, which must not be taken for the next one.
        channels.qmp(json!({ "execute": "query-status" }))?;
        channels.gdb(&[breakpoint(false, breakpoint_at)])?;
        Guest::new(channels)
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

    /// Runs the boot loader up to the kernel's entry, if that is known, for as long as it makes progress.
    pub(super) fn run_loader(self, kernel: Option<&KernelLayout>, deadline: Instant) -> Result<Guest> {
        let mut guest = self.arrive(BOOT_SECTOR)?;
        let Some(kernel) = kernel else { return Ok(guest) };
        guest.await_entry(kernel)?;
        let most_effort = deadline.saturating_duration_since(Instant::now()) * 3;
        let (mut has_chosen, mut seen, mut since) = (false, None, (Duration::ZERO, guest.effort()));
        while guest.awaits_entry() && !guest.activity.is_final() && guest.effort() < most_effort {
            cancel::check()?;
            guest.run_once(LOADER_SPAN, None)?;
            if !guest.awaits_entry() {
                break;
            }
            let screen = display::text_screen(&mut guest.channels)?;
            if !has_chosen && screen.as_ref().is_some_and(|screen| screen.text().contains(GRUB_MENU)) {
                // Put straight into the controller, so that no release is left for the kernel to trip over.
                guest.channels.gdb(&[port_out('b', 0x64, WRITE_AS_KEYBOARD), port_out('b', 0x60, ENTER)])?;
                has_chosen = true;
            }
            let now = Some((screen, guest.progress()?, guest.channels.output.serial.total));
            if now != seen {
                (seen, since) = (now, (guest.clock.now(), guest.effort()));
            } else if (guest.clock.now() - since.0).max(guest.effort().saturating_sub(since.1)) >= LOADER_QUIET {
                break;
            }
        }
        if guest.awaits_entry() && matches!(guest.activity, Activity::Halted | Activity::PoweredOff) {
            guest.activity = Activity::Crashed(Crash::NotEntered);
        }
        guest.clock = Clock::start(&mut guest.channels)?;
        Ok(guest)
    }
}
