//! Traces a bad value to the word that it was loaded from, and says who wrote it there.

use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic, OpKind, Register};
use serde::{Deserialize, Serialize};

use super::{Evidence, place};
use crate::symbols::Location;
use crate::vm::state::{Registers, Write};

const CALLERS_SHOWN: usize = 2;

/// Where a fault was made, which need not be where it showed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Cause {
    pub(crate) kind: CauseKind,
    pub(crate) function: Option<String>,
    pub(crate) file: Option<String>,
    pub(crate) line: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum CauseKind {
    IdtOverwritten,
    FunctionPointerWritten,
    PointerWritten,
    ReturnAddressOverwritten,
    WrongScreenAddress,
    PixelsInTextMode,
    IdtPointerWrong,
    LoopReadsNothing,
}

impl Cause {
    pub(super) fn at(kind: CauseKind, place: &Location) -> Self {
        Self { kind, function: place.function.clone(), file: place.file.clone(), line: place.line }
    }
}

/// Memory whose writer would explain a finding. Another boot can watch it.
#[derive(Clone, Debug)]
pub(crate) struct Suspect {
    pub(crate) kind: CauseKind,
    pub(crate) range: Range<u32>,
    /// What stays true of the diagnosis if a writer is found, without the advice that would then mislead.
    pub(super) facts: String,
}

impl Suspect {
    pub(super) fn new(kind: CauseKind, address: u32, bytes: u32, facts: String) -> Self {
        Self { kind, range: address..address.saturating_add(bytes), facts }
    }

    /// Any write there is the fault, so the first will do.
    pub(crate) fn wants_first_write(&self) -> bool {
        matches!(self.kind, CauseKind::WrongScreenAddress | CauseKind::PixelsInTextMode)
    }
}

/// The new diagnosis and its cause, if the `writes` of another boot settle it.
pub(crate) fn blame(evidence: &Evidence<'_>, suspect: &Suspect, writes: &[Write]) -> Option<(String, Cause)> {
    let write = if suspect.wants_first_write() { writes.first()? } else { writes.last()? };
    // Else the two boots went different ways.
    let is_same = || (evidence.memory)(suspect.range.start, suspect.range.len()).is_some_and(|now| now == write.after);
    if !suspect.wants_first_write() && !is_same() {
        return None;
    }
    let frames = evidence.writer(write);
    let own = frames.first().filter(|own| !own.is_runtime())?;
    let callers: Vec<_> = frames.iter().skip(1).take(CALLERS_SHOWN).map(ToString::to_string).collect();
    let by = if callers.is_empty() {
        place(&frames)
    } else {
        format!("{} (called from {})", place(&frames), callers.join(", "))
    };
    let word = |bytes: &[u8]| Some(u32::from_le_bytes(bytes.get(..4)?.try_into().ok()?));
    let name = evidence.name_of(suspect.range.start);
    let said = match suspect.kind {
        CauseKind::WrongScreenAddress => format!("It was written {by}."),
        CauseKind::PixelsInTextMode => format!(
            "The kernel writes to 0xA0000 {by}, but the display is in text mode, where that shows nothing. Set a graphics mode first."
        ),
        CauseKind::IdtOverwritten => {
            let handler = |gate: &[u8]| u32::from_le_bytes([gate[0], gate[1], gate[6], gate[7]]);
            let is_sound = |gate: &[u8]| gate.len() == 8 && gate[5] & 0x8E == 0x8E && evidence.is_code(handler(gate));
            let setter = writes.iter().find(|write| is_sound(&write.after)).filter(|_| !is_sound(&write.after))?;
            // A gate's flags are changed on purpose, and the function that fills gates in may also clear one.
            (handler(&write.after) != handler(&setter.after)).then_some(())?;
            evidence.writer(setter).first().filter(|setter| setter.function != own.function)?;
            format!("That gate was sound until it was overwritten {by}.")
        }
        CauseKind::ReturnAddressOverwritten => {
            writes
                .iter()
                .find(|write| word(&write.after).is_some_and(|address| evidence.call_before(address).is_some()))?;
            format!("It was written {by}. Look for a local array that overflows.")
        }
        _ => {
            let was_code =
                writes.iter().any(|write| word(&write.before).is_some_and(|target| evidence.is_code(target)));
            let verb = if suspect.kind == CauseKind::FunctionPointerWritten && was_code {
                "overwritten"
            } else {
                "last written"
            };
            format!("The pointer comes from `{name}`, which was {verb} {by}.")
        }
    };
    Some((format!("{} {said}", suspect.facts).trim_start().into(), Cause::at(suspect.kind, own)))
}

impl Evidence<'_> {
    /// The place of a write and its callers, by the stack as it was then.
    fn writer(&self, write: &Write) -> Vec<Location> {
        let memory = |address: u32, length: usize| {
            let offset = address.checked_sub(write.registers.esp)? as usize;
            Some(write.stack.get(offset..offset + length)?.to_vec())
        };
        let then = Evidence { memory: &memory, ..*self };
        // A repeated string instruction stops before it is done; any other has been left behind.
        let eip = write.registers.eip;
        then.frames(if self.instruction(eip).has_rep_prefix() { eip } else { eip.wrapping_sub(1) }, &write.registers)
    }

    /// The address of the word that `register` was loaded from, just before `address`.
    pub(super) fn loaded_from(&self, register: Register, address: u32, registers: &Registers) -> Option<u32> {
        let function = self.executable?.symbol_at(address)?;
        let code = self.code(function.address, (address - function.address) as usize);
        let mut run: Vec<_> =
            Decoder::with_ip(32, &code, function.address.into(), DecoderOptions::NONE).into_iter().collect();
        let is_followed = |instruction: &Instruction| FOLLOWED.contains(&instruction.mnemonic());
        run.drain(..run.iter().rposition(|instruction| !is_followed(instruction)).map_or(0, |last| last + 1));
        let slice = Slice { evidence: self, registers, run: &run };
        let (at, load) = slice.definition(register, run.len())?;
        (load.mnemonic() == Mnemonic::Mov && load.op1_kind() == OpKind::Memory).then(|| slice.address(load, at))?
    }

    /// The word that holds the target of an indirect call.
    pub(super) fn call_pointer(&self, call: &Instruction, registers: &Registers) -> Option<u32> {
        match call.op0_kind() {
            OpKind::Register => self.loaded_from(call.op0_register(), call.ip32(), registers),
            _ => Slice { evidence: self, registers, run: &[] }.address(call, 0),
        }
    }
}

/// These write no register but their first operand, and pass control to the next instruction. A branch that was not
/// taken does so too.
#[rustfmt::skip]
const FOLLOWED: [Mnemonic; 13] = [
    Mnemonic::Mov, Mnemonic::Lea, Mnemonic::Add, Mnemonic::Sub, Mnemonic::Shl, Mnemonic::Push, Mnemonic::Movzx,
    Mnemonic::Movsx, Mnemonic::Test, Mnemonic::Cmp, Mnemonic::Je, Mnemonic::Jne, Mnemonic::Nop,
];

/// A straight run of instructions that ends where `registers` were taken, and is worked through backwards.
struct Slice<'a> {
    evidence: &'a Evidence<'a>,
    registers: &'a Registers,
    run: &'a [Instruction],
}

impl Slice<'_> {
    fn writes(instruction: &Instruction, register: Register) -> bool {
        let family = |register: Register| match register as usize {
            number if number < Register::AX as usize => (number.wrapping_sub(Register::AL as usize)) % 4,
            number => (number - Register::AX as usize) % 16,
        };
        !matches!(instruction.mnemonic(), Mnemonic::Push | Mnemonic::Test | Mnemonic::Cmp)
            && instruction.op_count() > 0
            && instruction.op0_kind() == OpKind::Register
            && instruction.op0_register() <= Register::EDI
            && family(instruction.op0_register()) == family(register)
    }

    fn definition(&self, register: Register, before: usize) -> Option<(usize, &Instruction)> {
        self.run[..before].iter().enumerate().rfind(|(_, instruction)| Self::writes(instruction, register))
    }

    fn value(&self, register: Register, before: usize) -> Option<u32> {
        if register == Register::None || !self.run[before..].iter().any(|later| Self::writes(later, register)) {
            return super::code::register_value(register, self.registers).filter(|_| register != Register::ESP);
        }
        let (at, instruction) =
            self.definition(register, before).filter(|(_, found)| found.op0_register() == register)?;
        let source = || match instruction.op1_kind() {
            OpKind::Register => self.value(instruction.op1_register(), at),
            OpKind::Memory => self.evidence.word(self.address(instruction, at)?),
            _ => instruction.try_immediate(1).ok().map(|number| number as u32),
        };
        match instruction.mnemonic() {
            Mnemonic::Mov => source(),
            Mnemonic::Lea => self.address(instruction, at),
            Mnemonic::Add => Some(self.value(register, at)?.wrapping_add(source()?)),
            Mnemonic::Sub => Some(self.value(register, at)?.wrapping_sub(source()?)),
            Mnemonic::Shl => Some(self.value(register, at)?.wrapping_shl(source()?)),
            _ => None,
        }
    }

    fn address(&self, instruction: &Instruction, at: usize) -> Option<u32> {
        let index = self.value(instruction.memory_index(), at)?.wrapping_mul(instruction.memory_index_scale());
        Some(
            self.value(instruction.memory_base(), at)?
                .wrapping_add(index)
                .wrapping_add(instruction.memory_displacement32()),
        )
    }
}
