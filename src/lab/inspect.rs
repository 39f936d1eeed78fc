//! Answers questions about a paused guest: registers, tables, devices, memory and globals.

use anyhow::Result;

use super::guest::Guest;
use crate::diagnose::{self, Evidence, tables};
use crate::error::{refusal, refuse};
use crate::text;
use crate::vm::state::{Pic, TrapKind};

const TOPICS: [&str; 7] = ["registers", "stack", "gdt", "idt", "pic", "paging", "nic"];
const DEFAULT_BYTES: usize = 64;
const MAX_BYTES: usize = 512;

impl Guest<'_> {
    /// A topic's name wins over a global's; `&idt` asks for the global.
    pub(super) fn inspect(&mut self, what: &str, bytes: Option<usize>) -> Result<String> {
        let what = what.trim();
        if what.eq_ignore_ascii_case("nic") {
            let Some(command) = self.machine.nic_command()? else {
                refuse!("the machine has no network card; the user adds one with --nic")
            };
            let (sent, received) = self.session.peer.as_ref().map(|peer| peer.counts()).unwrap_or_default();
            let state = |bit: u16| if command & 1 << bit == 0 { "off" } else { "on" };
            return Ok(format!(
                "PCI 00:03.0: I/O {}, memory {}, bus mastering {}. {sent} frames from the guest, {received} to it.",
                state(0),
                state(1),
                state(2)
            ));
        }
        self.with_evidence(None, false, |evidence| match what.to_lowercase().as_str() {
            "registers" | "regs" => Ok(registers(evidence)),
            "stack" | "backtrace" => Ok(diagnose::describe_stack(evidence)),
            "gdt" => Ok(tables::describe_gdt(evidence)),
            "idt" => Ok(tables::describe_idt(evidence)),
            "pic" => pics(evidence),
            "paging" => Ok(paging(evidence)),
            _ => memory(evidence, what.trim_start_matches('&'), bytes),
        })?
    }
}

fn registers(evidence: &Evidence<'_>) -> String {
    let r = &evidence.state.registers;
    format!(
        "EIP={:08x} ({}) EFLAGS={:08x} (interrupts {})\nEAX={:08x} EBX={:08x} ECX={:08x} EDX={:08x}\nESI={:08x} EDI={:08x} EBP={:08x} ESP={:08x}\n\
         CS={:02x} DS={:02x} SS={:02x} CR0={:08x} CR2={:08x} CR3={:08x} CR4={:08x}",
        r.eip,
        evidence.name_of(r.eip),
        r.eflags,
        if r.interrupts_on() { "on" } else { "off" },
        r.eax,
        r.ebx,
        r.ecx,
        r.edx,
        r.esi,
        r.edi,
        r.ebp,
        r.esp,
        r.cs,
        r.ds,
        r.ss,
        r.cr0,
        r.cr2,
        r.cr3,
        r.cr4
    )
}

fn pics(evidence: &Evidence<'_>) -> Result<String> {
    let state = evidence.state;
    let [master, slave] = state.pics.ok_or_else(|| refusal!("this VM does not show the PIC; use --backend qemu"))?;
    let describe = |pic: Pic| {
        format!(
            "vectors from {}, mask {:#04x}, pending {:#04x}, in service {:#04x}",
            pic.base, pic.masked, pic.requested, pic.in_service
        )
    };
    let irqs = state.traps.seen.iter().filter(|((kind, _), _)| *kind == TrapKind::Irq);
    let delivered: Vec<_> = irqs.map(|((_, vector), (count, _))| format!("vector {vector} x{count}")).collect();
    let delivered = if delivered.is_empty() { "none".into() } else { delivered.join(", ") };
    Ok(format!("master: {}\nslave: {}\ndelivered: {delivered}", describe(master), describe(slave)))
}

/// Asks the machine what it can read, since the tables themselves lie at physical addresses.
fn paging(evidence: &Evidence<'_>) -> String {
    let registers = &evidence.state.registers;
    if !registers.paging_on() {
        return format!("Paging is off (CR3={:#x}).", registers.cr3);
    }
    let entries = (evidence.memory)(registers.cr3 & !0xFFF, 4096).unwrap_or_default();
    let present = entries
        .as_chunks()
        .0
        .iter()
        .map(|entry| u32::from_le_bytes(*entry))
        .enumerate()
        .filter(|(_, entry)| entry & 1 != 0);
    let describe = |(index, entry): (usize, u32)| {
        let table = (evidence.memory)(entry & !0xFFF, 4096).filter(|_| entry & 0x80 == 0);
        let pages = table
            .map(|table| format!(", {} pages present", table.iter().step_by(4).filter(|&&low| low & 1 != 0).count()));
        format!("\n{:#010x}: entry {entry:#010x}{}", index << 22, pages.unwrap_or_default())
    };
    let listed: String = present.take(16).map(describe).collect();
    let listed =
        if listed.is_empty() { " The directory is not mapped at its own address, or is empty.".into() } else { listed };
    format!("Paging is on: CR3={:#x} CR2={:#x}.{listed}", registers.cr3, registers.cr2)
}

fn memory(evidence: &Evidence<'_>, what: &str, bytes: Option<usize>) -> Result<String> {
    let number = what
        .to_lowercase()
        .strip_prefix("0x")
        .map_or_else(|| what.parse().ok(), |digits| u32::from_str_radix(digits, 16).ok());
    let symbol = evidence.executable.and_then(|executable| executable.symbol(what));
    let Some(address) = number.or(symbol.map(|symbol| symbol.address)) else {
        let globals = evidence
            .executable
            .into_iter()
            .flat_map(|executable| executable.symbols())
            .map(|symbol| symbol.name.as_str());
        let nearest = text::nearest(what, globals.chain(TOPICS)).unwrap_or_default();
        refuse!(
            "`{}` is no global, address or topic ({}); did you mean `{nearest}`?",
            text::one_line(what, 40),
            TOPICS.join(", ")
        );
    };
    let size = symbol.map(|symbol| symbol.size as usize).filter(|&size| size > 0);
    let length = bytes.or(size.map(|size| size.min(DEFAULT_BYTES * 2))).unwrap_or(DEFAULT_BYTES).clamp(1, MAX_BYTES);
    let found = (evidence.memory)(address, length)
        .ok_or_else(|| refusal!("{address:#x} is not mapped, or this VM cannot read it"))?;
    if matches!(size, Some(1 | 2 | 4)) && size == Some(length) {
        let value = found.iter().rev().fold(0_u32, |value, &byte| value << 8 | u32::from(byte));
        return Ok(format!("{what} = {} ({value:#x})", value as i32));
    }
    let row = |(index, bytes): (usize, &[u8])| {
        let numbers: Vec<_> = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
        let characters: String =
            bytes.iter().map(|&byte| if (b' '..=b'~').contains(&byte) { byte.into() } else { '.' }).collect();
        format!("{:08x}: {}  {characters}", address as usize + index * 16, numbers.join(" "))
    };
    let heading = size.map(|size| format!("{what}: {size} bytes"));
    Ok(heading.into_iter().chain(found.chunks(16).enumerate().map(row)).collect::<Vec<_>>().join("\n"))
}
