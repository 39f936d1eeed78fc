//! Backtraces, along the chain of frame pointers.

use iced_x86::{Mnemonic, Register};

use super::Evidence;
use crate::symbols::Location;
use crate::vm::state::Registers;

const MAX_FRAMES_READ: usize = 48;
const MAX_FRAMES_SHOWN: usize = 12;

impl Evidence<'_> {
    /// An address inside each active call, nearest first.
    pub(super) fn callers(&self, registers: &Registers) -> Vec<u32> {
        let is_return_address = |address: &u32| self.executable.is_some() && self.call_before(*address).is_some();
        let mut returns: Vec<u32> = self
            .unframed_return_slot(registers)
            .and_then(|slot| self.word(slot))
            .filter(is_return_address)
            .into_iter()
            .collect();
        let mut frame = registers.ebp;
        while frame != 0 && returns.len() < MAX_FRAMES_READ {
            let Some((outer, address)) = self.word(frame).zip(self.word(frame.wrapping_add(4))) else { break };
            // An interrupt's frame holds the interrupted place, which follows no call.
            if !is_return_address(&address) && (self.executable.is_none() || !self.is_code(address)) {
                break;
            }
            returns.push(address);
            frame = if outer > frame { outer } else { 0 };
        }
        returns.into_iter().map(|address| address.wrapping_sub(1)).collect()
    }

    /// At a function's first and last instructions EBP is still, or again, its caller's.
    fn unframed_return_slot(&self, registers: &Registers) -> Option<u32> {
        let instruction = self.instruction(registers.eip);
        let is_first = self
            .executable
            .and_then(|executable| executable.symbol_at(registers.eip))
            .is_some_and(|symbol| symbol.address == registers.eip);
        let sets_frame = instruction.mnemonic() == Mnemonic::Mov
            && (instruction.op0_register(), instruction.op1_register()) == (Register::EBP, Register::ESP);
        if sets_frame {
            Some(registers.esp.wrapping_add(4))
        } else {
            (is_first || instruction.mnemonic() == Mnemonic::Ret || !self.is_code(registers.eip))
                .then_some(registers.esp)
        }
    }

    /// `address`, then the callers. Recursion shows once.
    pub(super) fn frames(&self, address: u32, registers: &Registers) -> Vec<Location> {
        self.locate_all([address].into_iter().chain(self.callers(registers)))
    }

    /// Starts at the first place in the kernel's own code, since that is where a fix goes, and leaves out the stub.
    pub(super) fn locate_all(&self, addresses: impl IntoIterator<Item = u32>) -> Vec<Location> {
        let mut frames: Vec<Location> = Vec::new();
        for location in addresses.into_iter().map(|address| self.locate(address)) {
            let is_repeat = |earlier: &Location| {
                earlier.address == location.address
                    || (earlier.line.is_some() && earlier.to_string() == location.to_string())
            };
            if !frames.iter().any(is_repeat) {
                frames.push(location);
            }
        }
        let is_own = |location: &Location| !location.is_runtime() && location.line.is_some();
        if frames.iter().any(is_own) {
            frames.retain(is_own);
        }
        frames.truncate(MAX_FRAMES_SHOWN);
        frames
    }

    /// The function that fills most of the stack, if one does.
    pub(super) fn recursing_function(&self, registers: &Registers) -> Option<String> {
        let callers = self.callers(registers);
        let repeated = callers.iter().find(|&caller| callers.iter().filter(|&other| other == caller).count() >= 8)?;
        self.locate(*repeated).function
    }
}

/// The backtrace and the top of the stack, for `inspect`.
pub(crate) fn describe_stack(evidence: &Evidence<'_>) -> String {
    let registers = evidence.registers();
    let frames = evidence.frames(evidence.resting_address(registers.eip), registers);
    let words = (0..12)
        .map_while(|index| evidence.word(registers.esp.wrapping_add(4 * index)))
        .map(|word| format!("{word:08x}"));
    let frames: Vec<_> = frames.iter().map(ToString::to_string).collect();
    format!("{}\nat ESP={:08x}: {}", frames.join("\n"), registers.esp, words.collect::<Vec<_>>().join(" "))
}
