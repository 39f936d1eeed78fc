//! Starts the turns of several processors from one state, however a loader has left the machine.

use std::time::Duration;

use anyhow::Result;
use serde_json::json;

use super::channels::{Channels, monitor, port_in, port_out, port_value, thread};
use super::clock::Clock;
use super::timing;

/// A new timer, since the old one would first run out.
pub(super) fn start(channels: &mut Channels, slice: Duration) -> Result<()> {
    let anew = format!("object_add {}", timing::slicer(slice));
    channels.gdb(&[monitor("object_del slicer"), monitor(&anew)]).map(drop)
}

/// For a PC whose last processor is still halted.
pub(super) fn line_up(channels: &mut Channels, clock: &Clock, follows_a_loader: bool) -> Result<()> {
    skip_to_a_whole_microsecond(channels, clock)?;
    if channels.board.seed.is_some() {
        if follows_a_loader {
            restart_the_rtc(channels)?;
            outwait_throttled_events(channels)?;
        }
        restart_the_bios_tick(channels)?;
    }
    // QEMU goes round from the processor that it looked at last.
    channels.step(0)
}

/// QEMU times the turns in microseconds, and a loader's wait for its disk ends at any nanosecond. While only a halted
/// processor is let run, the clock skips from one timer to the next.
fn skip_to_a_whole_microsecond(channels: &mut Channels, clock: &Clock) -> Result<()> {
    // On a busy host QEMU may not get to it before it is stopped again.
    const MOST_TRIES: usize = 1000;
    start(channels, Duration::from_micros(1))?;
    let query = std::slice::from_ref(&clock.query);
    let before = channels.gdb(query)?;
    for _ in 0..MOST_TRIES {
        channels.stopped = false;
        channels.send_gdb(&[format!("vCont;c:{}", thread(channels.board.cpus as usize - 1))]);
        while channels.qmp(json!({ "execute": "query-status" }))?["running"] != true && !channels.stopped {}
        channels.qmp(json!({ "execute": "stop" }))?;
        if channels.gdb(query)? != before {
            break;
        }
    }
    Ok(())
}

/// Each second of the real-time clock ends a turn. A reset of its divider puts the next one half a second off.
fn restart_the_rtc(channels: &mut Channels) -> Result<()> {
    const REGISTER_A: u32 = 0x0A;
    const DIVIDER_RESET: u32 = 0x70;
    let rates = port_value(&channels.gdb(&[port_out('b', 0x70, REGISTER_A), port_in('b', 0x71)])?[1]);
    channels.gdb(&[port_out('b', 0x71, rates | DIVIDER_RESET), port_out('b', 0x71, rates)]).map(drop)
}

/// The timer that holds such events back runs in the host's time, and would cut a turn short.
fn outwait_throttled_events(channels: &mut Channels) -> Result<()> {
    loop {
        // QEMU may answer once before it runs a timer that is due.
        for _ in 0..2 {
            channels.qmp(json!({ "execute": "query-status" }))?;
        }
        let Some(sent) = channels.throttled_event.take() else { return Ok(()) };
        channels.wait(sent + Duration::from_secs(1), |channels| channels.throttled_event.is_some())?;
    }
}

/// Each tick ends a turn. The rate cannot be read, so a timer in another mode than the BIOS's is left alone.
fn restart_the_bios_tick(channels: &mut Channels) -> Result<()> {
    const READ_STATUS: u32 = 0xE2;
    const BIOS_MODE: u32 = 0x34;
    let status = port_value(&channels.gdb(&[port_out('b', 0x43, READ_STATUS), port_in('b', 0x40)])?[1]);
    if status & 0x3F == BIOS_MODE {
        channels.gdb(&[port_out('b', 0x43, BIOS_MODE), port_out('b', 0x40, 0), port_out('b', 0x40, 0)])?;
    }
    Ok(())
}
