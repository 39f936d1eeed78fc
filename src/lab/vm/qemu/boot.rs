//! From a QEMU that has just started to the kernel's entry, through any boot loader or none.

use std::cell::LazyCell;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::json;

use super::channels::{Channels, breakpoint, port_out, write_memory};
use super::clock::Clock;
use super::display;
use super::guest::Guest;
use super::hardware::{alarm_slot, display_slot};
use super::launch::{Launched, PARKING_ENTRY};
use super::pci::{COMMAND, DECODE_MEMORY, Function};
use super::timing::Timing;
use crate::base::cancel;
use crate::base::config::Firmware;
use crate::base::error::refuse;
use crate::lab::screen::{Font, TextScreen, read_drawn};
use crate::lab::vm::state::{Activity, Crash};
use crate::lab::vm::{Image, KernelLayout, Medium};

const BOOT_SECTOR: u64 = 0x7C00;
/// From the menus of GRUB and Limine. One without a timeout, as the tutorials have it, would wait for ever.
const MENUS: [&str; 3] = ["to boot the selected OS", "Booting automatically in", "ARROWS Select"];
const GRUB_REFUSALS: [&str; 2] = ["you need to load the kernel first", "no multiboot header found"];
const WRITE_AS_KEYBOARD: u32 = 0xD2;
const ENTER: u32 = 0x1C;
const LOADER_SPAN: Duration = Duration::from_millis(250);
/// A loader that shows no progress for this long, in its own time or the host processor's, waits for a key or hangs.
const LOADER_QUIET: Duration = Duration::from_secs(4);
const MOST_UEFI_EFFORT: Duration = Duration::from_secs(90);
/// What OVMF says on COM1 as it starts a program, or gives up.
const UEFI_DECISIONS: [&str; 2] = ["BdsDxe: starting", "BdsDxe: No bootable"];

/// A QEMU on its way through the firmware to a first breakpoint. Nobody has to wait for it meanwhile.
pub(super) struct Starting {
    channels: Channels,
    timing: Timing,
    /// The first sector of each drive, as the BIOS has found it and as it is now.
    newer_sectors: Vec<(Sector, Sector)>,
}

pub(super) type Sector = [u8; 512];

impl Starting {
    /// For a direct boot it stops in the placeholder kernel, so it holds no build that could go stale.
    pub(super) fn new(launched: Launched, image: &Image, timing: Timing) -> Result<Self> {
        let mut channels = Channels::new(launched, &image.board)?;
        let stop = match &image.medium {
            Medium::Direct(_) => PARKING_ENTRY.into(),
            Medium::Kernel(payload) => payload.entry,
            _ => BOOT_SECTOR,
        };
        if matches!(image.board.firmware, Firmware::Bios | Firmware::OpenSbi) {
            channels.send_gdb(&[breakpoint(true, stop), "c".into()]);
        }
        Ok(Self { channels, timing, newer_sectors: Vec::new() })
    }

    pub(super) fn with_newer_sectors(self, newer_sectors: Vec<(Sector, Sector)>) -> Self {
        Self { newer_sectors, ..self }
    }

    /// For a kernel that QEMU has loaded.
    pub(super) fn reach(self, entry: u64, kernel: Option<&KernelLayout>) -> Result<Guest> {
        // Without firmware, all harts start together from their reset.
        let has_run = self.channels.board.firmware != Firmware::None;
        let mut guest = if has_run { self.arrive(entry)? } else { Guest::new(self.channels, self.timing)? };
        guest.look_at_processors(has_run)?;
        guest.channels.log.forget_traps();
        if guest.channels.board.arch.is_riscv() {
            guest.channels.forget_output();
            (guest.stops.kernel, guest.stops.is_entered) = (kernel.cloned(), true);
            guest.guard_virt()?;
        } else {
            kernel.iter().try_for_each(|kernel| guest.enter(kernel))?;
        }
        guest.clock = Clock::start(&mut guest.channels)?;
        Ok(guest)
    }

    /// UEFI has no boot sector to stop at. By the time that it turns the display on, it has set our clock's devices up.
    fn run_uefi(self, kernel: Option<&KernelLayout>) -> Result<Guest> {
        const LOOK_EVERY: Duration = Duration::from_millis(100);
        const TPM: u32 = 0xFED4_0000;
        let mut channels = self.channels;
        let [display, alarm] = [display_slot, alarm_slot].map(|slot| Function::first_in(slot(channels.board.chipset)));
        channels.lose_no_serial_output()?;
        // OVMF waits long for a TPM unless its registers read as 0xFF. The display's do, and are moved again later.
        display.write(&mut channels, 0x18, 4, TPM)?;
        display.write(&mut channels, COMMAND, 2, DECODE_MEMORY)?;
        let at_entry = |set| Vec::from_iter(kernel.map(|kernel| breakpoint(set, kernel.virtual_entry)));
        channels.gdb(&at_entry(true))?;
        while display::text_screen(&mut channels)?.is_some() {
            cancel::check()?;
            if channels.shutdown_reason.is_some() || channels.child.processor_time() > Some(MOST_UEFI_EFFORT) {
                refuse!("the UEFI firmware did not start. It needs --memory 64 or more.");
            }
            channels.stopped = false;
            channels.qmp(json!({ "execute": "cont" }))?;
            channels.wait(Instant::now() + LOOK_EVERY, |channels| channels.stopped)?;
            channels.qmp(json!({ "execute": "stop" }))?;
        }
        channels.gdb(&at_entry(false))?;
        alarm.write(&mut channels, COMMAND, 2, DECODE_MEMORY)?;
        Guest::new(channels, self.timing)
    }

    pub(super) fn await_arrival(&mut self) -> Result<()> {
        self.channels.wait_for_qemu(|channels| channels.stub_saw_stop)
    }

    fn arrive(mut self, breakpoint_at: u64) -> Result<Guest> {
        self.await_arrival()?;
        let mut channels = self.channels;
        // The answer comes after the event for this stop, which must not be taken for the next one.
        channels.qmp(json!({ "execute": "query-status" }))?;
        channels.gdb(&[breakpoint(false, breakpoint_at)])?;
        Guest::new(channels, self.timing)
    }

    fn arrive_at_the_boot_sector(mut self) -> Result<Guest> {
        let newer = std::mem::take(&mut self.newer_sectors);
        let mut guest = self.arrive(BOOT_SECTOR)?;
        let loaded = guest.channels.ram.read(BOOT_SECTOR, size_of::<Sector>()).unwrap_or_default();
        if let Some((_, new)) = newer.iter().find(|(old, _)| *old == *loaded) {
            guest.channels.gdb(&Vec::from_iter(write_memory(BOOT_SECTOR, new)))?;
        }
        Ok(guest)
    }

    /// Puts the kernel into memory, and has the placeholder jump to it.
    pub(super) fn load(self, segments: &[(u64, Vec<u8>)], kernel: &KernelLayout) -> Result<Guest> {
        const JUMP: u8 = 0xE9;
        let mut guest = self.arrive(PARKING_ENTRY.into())?;
        let jump = [&[JUMP], &(kernel.entry as u32).wrapping_sub(PARKING_ENTRY + 5).to_le_bytes()[..]].concat();
        let writes = segments.iter().flat_map(|(address, bytes)| write_memory(*address, bytes));
        guest.channels.gdb(&writes.chain(write_memory(PARKING_ENTRY.into(), &jump)).collect::<Vec<_>>())?;
        if guest.timing.slice.is_some() {
            // The jump must not count towards the first turn.
            guest.channels.step(0)?;
        }
        guest.enter(kernel)?;
        Ok(guest)
    }

    /// Runs the boot loader up to the kernel's entry, if that is known, for as long as it makes progress.
    pub(super) fn run_loader(self, image: &Image, deadline: Instant) -> Result<Guest> {
        // Before the firmware runs, which on a busy host may take until after the deadline.
        let most_effort = deadline.saturating_duration_since(Instant::now()) * 3;
        let (kernel, is_uefi) = (image.kernel.as_ref(), self.channels.board.firmware == Firmware::Uefi);
        let mut guest = if is_uefi { self.run_uefi(kernel)? } else { self.arrive_at_the_boot_sector()? };
        let Some(kernel) = kernel else { return if is_uefi { await_uefi_program(guest) } else { Ok(guest) } };
        guest.await_entry(kernel)?;
        guest.stops.forgets_output = is_uefi;
        let fonts =
            LazyCell::new(|| image.fonts().into_iter().chain(Font::vga().into_iter().take(1)).collect::<Vec<_>>());
        let mut picture = None;
        let (mut has_chosen, mut seen, mut since) = (false, None, (Duration::ZERO, guest.effort()));
        while guest.awaits_entry() && !guest.activity.is_final() && guest.effort() < most_effort {
            cancel::check()?;
            guest.run_once(LOADER_SPAN, None)?;
            if !guest.awaits_entry() {
                break;
            }
            let screen = display::text_screen(&mut guest.channels)?;
            let earlier = std::mem::replace(
                &mut picture,
                screen.is_none().then(|| display::picture(&mut guest.channels)).transpose()?,
            );
            let new_picture = picture.as_ref().filter(|_| picture != earlier);
            let text =
                || screen.as_ref().map(TextScreen::text).or_else(|| Some(read_drawn(new_picture?, &fonts).text()));
            let text = text().unwrap_or_default();
            if GRUB_REFUSALS.iter().any(|refusal| text.contains(refusal)) {
                guest.activity = Activity::Crashed(Crash::NotEntered);
            } else if !has_chosen && MENUS.iter().any(|menu| text.contains(menu)) {
                // Put straight into the controller, so that no release is left for the kernel to trip over.
                guest.channels.gdb(&[port_out('b', 0x64, WRITE_AS_KEYBOARD), port_out('b', 0x60, ENTER)])?;
                has_chosen = true;
            }
            let now = Some((screen, guest.progress()?, guest.channels.output.serial.total));
            if now != seen || new_picture.is_some() {
                (seen, since) = (now, (guest.clock.now(), guest.effort()));
            } else if (guest.clock.now() - since.0).max(guest.effort().saturating_sub(since.1)) >= LOADER_QUIET {
                break;
            }
        }
        if guest.awaits_entry() && matches!(guest.activity, Activity::Halted | Activity::PoweredOff) {
            guest.activity = Activity::Crashed(Crash::NotEntered);
        }
        (guest.clock, guest.follows_a_loader) = (Clock::start(&mut guest.channels)?, true);
        Ok(guest)
    }
}

/// The firmware takes seconds, in which it looks like a kernel at rest.
fn await_uefi_program(mut guest: Guest) -> Result<Guest> {
    const LONGEST_SET_UP: Duration = Duration::from_secs(120);
    while !UEFI_DECISIONS.iter().any(|words| guest.channels.output.serial.contains(words)) && !guest.activity.is_final()
    {
        cancel::check()?;
        guest.run_once(LOADER_SPAN, None)?;
        if guest.effort() > MOST_UEFI_EFFORT || guest.clock.now() > LONGEST_SET_UP {
            guest.activity = Activity::Crashed(Crash::NotEntered);
        }
    }
    (guest.clock, guest.follows_a_loader) = (Clock::start(&mut guest.channels)?, true);
    Ok(guest)
}
