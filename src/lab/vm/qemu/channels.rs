//! Talks to one QEMU. QMP runs and stops the guest; the gdb stub, which is far quicker, examines it.
//!
//! Every wait also reads the log and the guest's ports, so QEMU never blocks on us.

use std::collections::VecDeque;
use std::fmt;
use std::fs::File;
use std::io::Write;
use std::os::fd::BorrowedFd;
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use serde_json::{Value, json};

use super::launch::Launched;
use super::log::Log;
use super::ram::{Backing, Process, Ram};
use crate::base::process::{self, Child, Drain};
use crate::base::{cancel, text};
use crate::lab::board::Board;
use crate::lab::screen::Console;
use crate::lab::vm::PortOutput;

/// QEMU answers in milliseconds; this only ends a wait for one that has hung.
const ANSWER_LIMIT: Duration = Duration::from_secs(120);
/// The stub's packets hold 4,096 characters.
const BYTES_PER_PACKET: usize = 2000;
/// Few enough that neither side's socket fills while the other is writing.
const PACKETS_AT_ONCE: usize = 16;
const MAX_UNREAD_BYTES: usize = 4 << 20;

/// QEMU has exited, with these last words.
#[derive(Debug)]
pub(super) struct Gone(pub(super) String);

impl fmt::Display for Gone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "QEMU exited: {}", self.0)
    }
}

impl std::error::Error for Gone {}

/// An error starts with QEMU's name, and a hint or a dump may follow it. A bad option gets a usage text on stdout.
fn last_words(stdout: &str, stderr: &str) -> String {
    const LINES_SHOWN: usize = 2;
    let lines = |text| str::lines(text).filter(|line| !line.trim().is_empty());
    let errors: Vec<_> = lines(stderr).collect();
    let is_error = |line: &&str| line.starts_with("qemu") && !line.contains("warning:");
    let last = errors.len().saturating_sub(1);
    let is_assertion = errors.last().is_some_and(|line| line.starts_with("Bail out!") || line.starts_with("ERROR:"));
    let start = errors.iter().rposition(is_error).filter(|_| !is_assertion).unwrap_or(last);
    let said = errors[start..].iter().copied().take(LINES_SHOWN).chain(lines(stdout).take(LINES_SHOWN));
    let said = said.map(|line| text::one_line(line, 300)).reduce(|all, line| format!("{all} / {line}"));
    said.unwrap_or_else(|| "no message".into())
}

/// The stub counts its threads from 1.
pub(super) fn thread(processor: usize) -> String {
    format!("{:x}", processor + 1)
}

pub(super) struct Socket {
    writer: UnixStream,
    pub(super) reader: Drain,
}

impl Socket {
    fn new(socket: UnixStream) -> Result<Self> {
        Ok(Self { writer: socket.try_clone()?, reader: Drain::new(socket, MAX_UNREAD_BYTES)? })
    }

    /// False if QEMU has gone, or has stopped reading.
    pub(super) fn send(&mut self, bytes: &[u8]) -> bool {
        self.writer.write_all(bytes).is_ok()
    }
}

pub(super) struct Channels {
    pub(super) board: Board,
    pub(super) child: Child,
    qmp: Socket,
    gdb: Socket,
    pub(super) serial: Socket,
    pub(super) serial_queue: UnixStream,
    debug: Drain,
    second_serial: Drain,
    pub(super) nic: Socket,
    log_pipe: Drain,
    pub(super) picture: File,
    exit_codes: File,
    pub(super) ram: Ram,
    pub(super) late_cd: Option<String>,
    pub(super) log: Log,
    pub(super) output: PortOutput,
    /// The screen of a machine that has no display.
    pub(super) console: Option<Console>,
    qmp_answers: VecDeque<Value>,
    gdb_answers: VecDeque<String>,
    /// Whether the guest has stopped since it was last resumed.
    pub(super) stopped: bool,
    /// Whether the stub has reported a stop; QMP reports none before its handshake.
    pub(super) stub_saw_stop: bool,
    pub(super) shutdown_reason: Option<String>,
    /// When QEMU last sent one of the events that it sends at most once a second.
    pub(super) throttled_event: Option<Instant>,
    /// Major and minor, once QEMU has greeted us.
    pub(super) version: Option<(u64, u64)>,
    is_relaying: bool,
}

impl Channels {
    pub(super) fn new(launched: Launched, board: &Board) -> Result<Self> {
        let mut channels = Self {
            board: board.clone(),
            console: board.arch.is_riscv().then(Console::new),
            second_serial: Drain::new(launched.second_serial, MAX_UNREAD_BYTES)?,
            child: launched.child,
            qmp: Socket::new(launched.qmp)?,
            gdb: Socket::new(launched.gdb)?,
            serial: Socket::new(launched.serial)?,
            serial_queue: launched.serial_queue,
            debug: Drain::new(launched.debug, MAX_UNREAD_BYTES)?,
            nic: Socket::new(launched.nic)?,
            log_pipe: Drain::new(launched.log, MAX_UNREAD_BYTES)?,
            picture: launched.picture,
            exit_codes: launched.exit_codes,
            ram: launched.ram,
            late_cd: launched.late_cd,
            log: Log::of(board),
            output: PortOutput::default(),
            qmp_answers: VecDeque::new(),
            gdb_answers: VecDeque::new(),
            stopped: true,
            stub_saw_stop: false,
            shutdown_reason: None,
            throttled_event: None,
            version: None,
            is_relaying: false,
        };
        // With `oob`, QEMU reads the next command while it runs one.
        channels
            .send_qmp(&[json!({ "execute": "qmp_capabilities", "arguments": { "enable": ["oob"] }, "id": "ignored" })]);
        Ok(channels)
    }

    /// QEMU's UART drops a byte that its socket does not take at once, so QEMU must wait for us instead. It shares
    /// this setting with our copy of its end, and has made its own choice by the time that it answers.
    pub(super) fn lose_no_serial_output(&mut self) -> Result<()> {
        self.qmp(json!({ "execute": "query-status" }))?;
        Ok(self.serial_queue.set_nonblocking(false)?)
    }

    pub(super) fn find_the_ram(&mut self) -> Result<()> {
        if matches!(self.ram.backing, Backing::Private(None)) {
            // As in `Host virtual address for 0x0 (ram) is 0x7f3a4be00000`.
            let answer = self.gdb(&[monitor(&format!("gpa2hva {:#x}", self.ram.base))])?.swap_remove(0);
            let start = u64::from_str_radix(answer.trim().rsplit("0x").next().unwrap_or_default(), 16)?;
            self.ram.backing = Backing::Private(Some(Process::open(self.child.id(), start)?));
        }
        Ok(())
    }

    /// What came out so far was the firmware's.
    pub(super) fn forget_output(&mut self) {
        self.output = PortOutput::default();
        self.console.iter_mut().for_each(|console| *console = Console::new());
    }

    /// The first byte that was written to an exit port.
    pub(super) fn exit_code(&self) -> Option<u8> {
        let mut code = [0];
        self.exit_codes.read_exact_at(&mut code, 0).ok().map(|()| code[0])
    }

    /// Reads until `done`, and says whether that came before `deadline`.
    pub(super) fn wait(&mut self, deadline: Instant, done: impl Fn(&Self) -> bool) -> Result<bool> {
        while !done(self) {
            if self.qmp.reader.fd().is_none() {
                self.read_all();
                return Err(Gone(last_words(&self.child.stdout.text(), &self.child.stderr.text())).into());
            }
            if !process::wait_readable(self.readers(), deadline)? {
                return Ok(false);
            }
            self.read_all();
        }
        Ok(true)
    }

    fn readers(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        let sockets = [&self.qmp, &self.gdb, &self.serial, &self.nic].map(|socket| &socket.reader);
        let pipes = [&self.debug, &self.second_serial, &self.log_pipe, &self.child.stdout, &self.child.stderr];
        sockets.into_iter().chain(pipes).filter_map(Drain::fd)
    }

    pub(super) fn wait_for_qemu(&mut self, done: impl Fn(&Self) -> bool) -> Result<()> {
        if !self.wait(Instant::now() + ANSWER_LIMIT, done)? {
            bail!("QEMU has not answered for {} s. `maraging-loop doctor` checks it.", ANSWER_LIMIT.as_secs());
        }
        Ok(())
    }

    /// Answers are read first, so whatever the guest wrote before an answer is read with it.
    fn read_all(&mut self) {
        for reader in [
            &mut self.qmp.reader,
            &mut self.gdb.reader,
            &mut self.serial.reader,
            &mut self.debug,
            &mut self.second_serial,
            &mut self.nic.reader,
            &mut self.log_pipe,
            &mut self.child.stdout,
            &mut self.child.stderr,
        ] {
            reader.read();
        }
        self.console.iter_mut().for_each(|console| console.push(&self.serial.reader.bytes));
        self.output.second_serial.push(&std::mem::take(&mut self.second_serial.bytes));
        self.output.serial.push(&std::mem::take(&mut self.serial.reader.bytes));
        self.output.debug.push(&std::mem::take(&mut self.debug.bytes));
        self.log.feed(&mut self.log_pipe.bytes);
        while let Some(end) = self.qmp.reader.bytes.iter().position(|&byte| byte == b'\n') {
            let message: Value =
                serde_json::from_slice(self.qmp.reader.bytes.drain(..=end).as_slice()).unwrap_or_default();
            match message["event"].as_str() {
                Some("STOP") => self.stopped = true,
                Some("WATCHDOG" | "RTC_CHANGE") => self.throttled_event = Some(Instant::now()),
                Some("SHUTDOWN") => self.shutdown_reason = message["data"]["reason"].as_str().map(Into::into),
                None if message.get("QMP").is_some() => {
                    let version = &message["QMP"]["version"]["qemu"];
                    self.version = version["major"].as_u64().zip(version["minor"].as_u64());
                }
                None if message.get("id").is_none() => self.qmp_answers.push_back(message),
                _ => {}
            }
        }
        while !self.is_relaying
            && let Some(packet) = take_packet(&mut self.gdb.reader.bytes)
        {
            if packet.starts_with(['T', 'S', 'W', 'X']) {
                self.stub_saw_stop = true;
            } else {
                self.gdb_answers.push_back(packet);
            }
        }
    }

    /// The answer to a command with an `id` is ignored.
    pub(super) fn send_qmp(&mut self, commands: &[Value]) {
        self.qmp.send(commands.iter().map(Value::to_string).collect::<String>().as_bytes());
    }

    /// Sends the commands together, and returns each whole answer, error or not.
    pub(super) fn qmp_all(&mut self, commands: &[Value]) -> Result<Vec<Value>> {
        self.send_qmp(commands);
        self.wait_for_qemu(|channels| channels.qmp_answers.len() >= commands.len())?;
        Ok(self.qmp_answers.drain(..).collect())
    }

    pub(super) fn qmp(&mut self, command: Value) -> Result<Value> {
        let mut answer = self.qmp_all(std::slice::from_ref(&command))?.swap_remove(0);
        if let Some(error) = answer["error"]["desc"].as_str() {
            bail!("QEMU refused {}: {error}", command["execute"]);
        }
        Ok(answer["return"].take())
    }

    /// Sends packets without waiting for their answers. The stub needs no acknowledgements.
    pub(super) fn send_gdb(&mut self, packets: &[String]) {
        let framed = |packet: &String| format!("${packet}#{:02x}", packet.bytes().fold(0, u8::wrapping_add));
        self.gdb.send(packets.iter().map(framed).collect::<String>().as_bytes());
    }

    /// Only that processor moves.
    pub(super) fn step(&mut self, processor: usize) -> Result<()> {
        self.stopped = false;
        self.send_gdb(&[format!("vCont;s:{}", thread(processor))]);
        self.wait_for_qemu(|channels| channels.stopped)
    }

    /// One answer for each packet. For a monitor command, that is what it printed.
    pub(super) fn gdb(&mut self, packets: &[String]) -> Result<Vec<String>> {
        self.gdb_answers.clear();
        let mut answers = Vec::new();
        for batch in packets.chunks(PACKETS_AT_ONCE) {
            self.send_gdb(batch);
            for packet in batch {
                let mut printed = Vec::new();
                answers.push(loop {
                    self.wait_for_qemu(|channels| !channels.gdb_answers.is_empty())?;
                    let answer = self.gdb_answers.pop_front().unwrap_or_default();
                    match answer.strip_prefix('O').and_then(from_hex) {
                        Some(output) => printed.extend(output),
                        None if packet.starts_with("qRcmd") => break String::from_utf8_lossy(&printed).into_owned(),
                        None => break answer,
                    }
                });
            }
        }
        Ok(answers)
    }

    pub(super) fn read_memory(&mut self, address: u64, length: usize) -> Result<Option<Vec<u8>>> {
        let starts = (0..length).step_by(BYTES_PER_PACKET);
        let packets: Vec<_> = starts
            .map(|start| {
                format!("m{:x},{:x}", address.wrapping_add(start as u64), BYTES_PER_PACKET.min(length - start))
            })
            .collect();
        let parts: Option<Vec<_>> = self.gdb(&packets)?.iter().map(|answer| from_hex(answer)).collect();
        Ok(parts.map(|parts| parts.concat()))
    }

    pub(super) fn physical_address(&mut self, address: u64) -> Result<Option<u64>> {
        let answer = self.gdb(&[monitor(&format!("gva2gpa {address:#x}"))])?.swap_remove(0);
        let digits = answer.trim().strip_prefix("gpa: ").map(|number| number.trim_start_matches("0x"));
        Ok(digits.and_then(|digits| u64::from_str_radix(digits, 16).ok()))
    }

    /// Passes bytes between the stub and a real gdb, until either has gone.
    pub(super) fn relay(&mut self, gdb: UnixStream) -> Result<()> {
        const CANCEL_POLL: Duration = Duration::from_millis(100);
        let mut client = Socket::new(gdb)?;
        self.is_relaying = true;
        while client.reader.fd().is_some() && self.gdb.reader.fd().is_some() {
            cancel::check()?;
            process::wait_readable(self.readers().chain(client.reader.fd()), Instant::now() + CANCEL_POLL)?;
            self.read_all();
            client.reader.read();
            client.send(&std::mem::take(&mut self.gdb.reader.bytes));
            self.gdb.send(&std::mem::take(&mut client.reader.bytes));
        }
        Ok(())
    }

    /// Runs `access` with addresses taken as physical.
    pub(super) fn physically<T>(&mut self, access: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.gdb(&[PHYSICAL.into()])?;
        let result = access(self)?;
        self.gdb(&[VIRTUAL.into()])?;
        Ok(result)
    }
}

pub(super) const PHYSICAL: &str = "Qqemu.PhyMemMode:1";
pub(super) const VIRTUAL: &str = "Qqemu.PhyMemMode:0";

pub(super) fn monitor(command: &str) -> String {
    format!("qRcmd,{}", text::hex(command.as_bytes()))
}

pub(super) fn breakpoint(set: bool, address: u64) -> String {
    format!("{}1,{address:x},1", if set { 'Z' } else { 'z' })
}

pub(super) fn watchpoint(set: bool, range: &std::ops::Range<u64>) -> String {
    format!("{}2,{:x},{:x}", if set { 'Z' } else { 'z' }, range.start, range.end - range.start)
}

/// `size` is `b`, `h` or `w`, for 8, 16 or 32 bits.
pub(super) fn port_in(size: char, port: u16) -> String {
    monitor(&format!("i /{size} {port:#x}"))
}

pub(super) fn port_out(size: char, port: u16, value: u32) -> String {
    monitor(&format!("o /{size} {port:#x} {value:#x}"))
}

/// The number in `portb[0x0064] = 0x1c`, or in `0000000010000005: 0x60`.
pub(super) fn port_value(answer: &str) -> u32 {
    answer.rsplit_once(" 0x").and_then(|(_, value)| u32::from_str_radix(value.trim(), 16).ok()).unwrap_or(0)
}

pub(super) fn write_memory(address: u64, bytes: &[u8]) -> impl Iterator<Item = String> {
    let packet = move |(index, part): (usize, &[u8])| {
        format!("M{:x},{:x}:{}", address + (index * BYTES_PER_PACKET) as u64, part.len(), text::hex(part))
    };
    bytes.chunks(BYTES_PER_PACKET).enumerate().map(packet)
}

/// Removes the first whole `$...#xx` from `bytes`.
fn take_packet(bytes: &mut Vec<u8>) -> Option<String> {
    let start = bytes.iter().position(|&byte| byte == b'$')?;
    let end = start + bytes[start..].iter().position(|&byte| byte == b'#')?;
    bytes.get(end + 2)?;
    Some(String::from_utf8_lossy(&bytes.drain(..end + 3).as_slice()[start + 1..end]).into_owned())
}

/// `None` for an error such as `E14`, whose length is odd.
pub(super) fn from_hex(digits: &str) -> Option<Vec<u8>> {
    let (pairs, []) = digits.as_bytes().as_chunks::<2>() else { return None };
    let digit = |byte: u8| char::from(byte).to_digit(16);
    pairs.iter().map(|&[high, low]| Some((digit(high)? << 4 | digit(low)?) as u8)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn the_last_words_are_the_error_and_not_what_surrounds_it() {
        for (stdout, stderr, words) in [
            ("", "", "no message"),
            ("Log items:\nint\nmmu\n", "", "Log items: / int"),
            ("", "qemu: warning: old\nqemu: -m 0: too small\nUse more\n\n", "qemu: -m 0: too small / Use more"),
            ("", "qemu: hardware error: x\nCPU #0:\nEAX=0\nEBX=0\n", "qemu: hardware error: x / CPU #0:"),
            ("", "qemu: earlier\n**\nERROR:tcg.c:1: not reached\n", "ERROR:tcg.c:1: not reached"),
        ] {
            assert_eq!(last_words(stdout, stderr), words);
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn packets_are_the_same_however_they_arrive(contents in prop::collection::vec(any::<Vec<u8>>(), 0..4), piece in 1_usize..9) {
            let stream: String = contents.iter().map(|bytes| format!("+${}#00", text::hex(bytes))).collect();
            let (mut unread, mut found) = (Vec::new(), Vec::new());
            for part in stream.as_bytes().chunks(piece) {
                unread.extend(part);
                found.extend(std::iter::from_fn(|| take_packet(&mut unread)).map(|packet| from_hex(&packet).unwrap()));
            }
            prop_assert_eq!(found, contents);
        }
    }
}
