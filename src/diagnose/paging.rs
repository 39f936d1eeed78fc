//! Page tables in words, and entries that the processor may not have seen change.

use iced_x86::{Mnemonic, Register};

use super::{Cause, CauseKind, Evidence, Suspect, fault};
use crate::target::number;
use crate::vm::paging::{ACCESSED, Entry, PAGE, PRESENT, PageTables};
use crate::vm::state::{Registers, Write};

const MOST_TABLES: usize = 32;
const MOST_WATCHED_BYTES: u64 = 256;
const RANGES_SHOWN: usize = 16;

impl Evidence<'_> {
    pub(super) fn page_tables<'a>(&'a self, registers: &'a Registers) -> PageTables<'a> {
        PageTables { registers, physical: self.physical }
    }
}

/// As in `page directory[3]=0x1003, page table[5]=0x0`.
pub(super) fn entries(walk: &[Entry]) -> String {
    walk.iter()
        .map(|entry| format!("{}[{}]={:#x}", entry.table, entry.index, entry.value))
        .collect::<Vec<_>>()
        .join(", ")
}

pub(crate) fn describe_walk(evidence: &Evidence<'_>, address: u64) -> String {
    let tables = evidence.page_tables(evidence.registers());
    match (tables.translate(address), entries(&tables.walk(address))) {
        _ if !evidence.registers().paging_on() => describe(evidence),
        (_, walk) if walk.is_empty() => {
            format!("The page tables give no entry for {address:#x}, or this VM cannot read them.")
        }
        (Some(physical), walk) => format!("{address:#x} is at physical {physical:#x}: {walk}"),
        (None, walk) => format!("{address:#x} is not mapped: {walk}"),
    }
}

/// Each run of pages that lie side by side with the same rights.
pub(crate) fn describe(evidence: &Evidence<'_>) -> String {
    const RIGHTS: u64 = 1 << 63 | 6;
    let registers = evidence.registers();
    if !registers.paging_on() {
        return format!("Paging is off (CR3={:#x}).", registers.cr3);
    }
    let mut pages = evidence.page_tables(registers).all(4 * MOST_TABLES).concat();
    pages.retain(|entry| entry.is_leaf && entry.is_present());
    pages.sort_by_key(|entry| entry.start);
    let goes_on = |a: &Entry, b: &Entry| {
        (a.start.wrapping_add(a.bytes), a.frame() + a.bytes, a.value & RIGHTS) == (b.start, b.frame(), b.value & RIGHTS)
    };
    let runs = pages.chunk_by(goes_on).take(RANGES_SHOWN).map(|run| {
        let (first, last) = (run[0], run[run.len() - 1]);
        let rights = [(2, " writable"), (4, " user"), (1 << 63, " no-execute")]
            .map(|(bit, name)| if first.value & bit == 0 { "" } else { name });
        format!(
            "\n{:#x}-{:#x} at physical {:#x}{}",
            first.start,
            last.start + (last.bytes - 1),
            first.frame(),
            rights.concat()
        )
    });
    format!("Paging is on: CR3={:#x} CR2={:#x}.{}", registers.cr3, registers.cr2, runs.collect::<String>())
}

/// Entries that stand out from their neighbours, and that the processor has not marked as used. Its TLB may hold old ones.
pub(super) fn entry_that_may_be_stale(evidence: &Evidence<'_>) -> Option<Suspect> {
    let executable =
        evidence.executable.filter(|_| evidence.registers().paging_on() && evidence.shown.has_passed != Some(true))?;
    let tables = evidence.page_tables(evidence.registers());
    let suspect = tables.all(MOST_TABLES).into_iter().find_map(|table| {
        let stands_out = |entry: &&Entry| {
            let [before, after] = [entry.index.wrapping_sub(1), entry.index + 1]
                .map(|index| table.get(index as usize).filter(|other| other.is_present()));
            let is_in_a_run = before.is_some_and(|before| before.frame() + PAGE == entry.frame())
                || after.is_some_and(|after| entry.frame() + PAGE == after.frame());
            if entry.is_present() {
                entry.value & ACCESSED == 0 && !is_in_a_run
            } else {
                entry.value != 0 || before.and(after).is_some()
            }
        };
        let odd: Vec<u64> =
            table.iter().filter(|entry| entry.bytes == PAGE).filter(stands_out).map(|entry| entry.at).collect();
        let (first, last) = (*odd.first()?, *odd.iter().rfind(|&at| at - odd[0] < MOST_WATCHED_BYTES)?);
        // A watchpoint takes the address by which the kernel knows the table.
        let own = executable
            .segments
            .iter()
            .filter_map(|segment| Some(segment.addresses.start.wrapping_add(first.checked_sub(segment.physical)?)));
        let known = own.chain([first]).find(|&address| tables.translate(address) == Some(first))?;
        Some(Suspect::new(CauseKind::StaleTlb, known, last - first + tables.entry_bytes(), String::new()))
    })?;
    let flushes = executable
        .instructions(evidence.target().bits())
        .filter(|found| found.mnemonic() == Mnemonic::Invlpg || found.op0_register() == Register::CR3);
    (evidence.shown.has_passed == Some(false) || flushes.count() <= 1).then_some(suspect)
}

/// With its TLB emptied after each change, the twin has used an entry that the first boot never read.
pub(super) fn blame(
    evidence: &Evidence<'_>,
    suspect: &Suspect,
    writes: &[Write],
    twin: &Evidence<'_>,
) -> Option<(String, Cause)> {
    const MARKS: u64 = 3 << 5;
    let tables = evidence.page_tables(evidence.registers());
    let (size, first) = (tables.entry_bytes(), tables.translate(suspect.range.start)?);
    let watched = first..first + (suspect.range.end - suspect.range.start);
    tables.all(MOST_TABLES).concat().into_iter().filter(|entry| watched.contains(&entry.at)).find_map(|entry| {
        let of = |bytes: &[u8]| Some(number(bytes.get((entry.at - first) as usize..)?.get(..size as usize)?));
        let has_faulted = |evidence: &Evidence<'_>| {
            evidence.state.traps.recent.iter().any(|trap| trap.vector == fault::PAGE_FAULT && trap.registers.cr2.wrapping_sub(entry.start) < PAGE)
        };
        let in_twin = number(&(twin.physical)(entry.at, size as usize)?);
        let was_used = entry.value & ACCESSED == 0 && in_twin & ACCESSED != 0 && in_twin & !MARKS == entry.value & !MARKS;
        (was_used || (has_faulted(twin) && !has_faulted(evidence))).then_some(())?;
        let write = writes.iter().rfind(|write| of(&write.before).zip(of(&write.after)).is_some_and(|(old, new)| old & PRESENT != 0 && (old ^ new) & !MARKS != 0))?;
        let (own, by) = evidence.written_by(write)?;
        let said = format!(
            "The present page-table entry for {:#x} was changed {by}, and the processor went on using the old one from its TLB. \
             Run invlpg on that address after the change.",
            entry.start
        );
        Some((said, Cause::at(CauseKind::StaleTlb, &own)))
    })
}
