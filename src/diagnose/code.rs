//! What the machine code at an address does.

use std::collections::HashSet;

use iced_x86::{Decoder, DecoderOptions, Formatter, GasFormatter, Instruction, Mnemonic, OpKind, Register};

use super::Evidence;
use crate::vm::state::Registers;

const LONGEST_INSTRUCTION: usize = 15;
const HLT: u8 = 0xF4;

/// Where control goes after an instruction.
enum Flow {
    Next,
    Call,
    Jump(u32),
    Branch(u32),
    Return,
    InterruptReturn,
    Unknown,
}

fn flow(instruction: &Instruction) -> Flow {
    let direct = instruction.op_count() > 0 && instruction.op0_kind() == OpKind::NearBranch32;
    match instruction.mnemonic() {
        Mnemonic::Ret => Flow::Return,
        Mnemonic::Iretd | Mnemonic::Iret => Flow::InterruptReturn,
        Mnemonic::Call => Flow::Call,
        Mnemonic::Jmp if direct => Flow::Jump(instruction.near_branch32()),
        Mnemonic::Jmp | Mnemonic::Retf | Mnemonic::INVALID | Mnemonic::Ud2 => Flow::Unknown,
        _ if direct => Flow::Branch(instruction.near_branch32()),
        _ => Flow::Next,
    }
}

impl Evidence<'_> {
    /// From the file where that has it: the kernel's own page may be the one that is unmapped.
    pub(super) fn code(&self, address: u32, length: usize) -> Vec<u8> {
        match self.executable.filter(|executable| executable.is_code(address)) {
            Some(executable) => executable.bytes_at(address).iter().take(length).copied().collect(),
            None if self.state.pics.is_some() || self.state.activity.is_final() => {
                (self.memory)(address, length).unwrap_or_default()
            }
            None => Vec::new(),
        }
    }

    pub(super) fn instruction(&self, address: u32) -> Instruction {
        let bits = if self.registers().protected_mode() { 32 } else { 16 };
        Decoder::with_ip(bits, &self.code(address, LONGEST_INSTRUCTION), address.into(), DecoderOptions::NONE).decode()
    }

    /// After `hlt` the processor points at the next instruction, which may belong to another line.
    pub(super) fn resting_address(&self, eip: u32) -> u32 {
        let before = eip.wrapping_sub(1);
        if self.code(before, 1) == [HLT] { before } else { eip }
    }

    /// The `call` that would return to `address`, if there is one.
    pub(super) fn call_before(&self, address: u32) -> Option<Instruction> {
        let starts = [5, 2, 3, 6, 7, 4]
            .into_iter()
            .map(|length| address.wrapping_sub(length))
            .filter(|&start| self.is_code(start));
        starts
            .map(|start| self.instruction(start))
            .find(|found| found.mnemonic() == Mnemonic::Call && found.next_ip32() == address)
    }

    /// Whether the code at `start` can return with `ret`, and cannot with `iret`.
    pub(super) fn returns_like_a_function(&self, start: u32) -> bool {
        let (mut pending, mut seen, mut has_ret) = (vec![start], HashSet::new(), false);
        while let Some(address) = pending.pop() {
            if !self.is_code(address) || !seen.insert(address) {
                continue;
            }
            let instruction = self.instruction(address);
            match flow(&instruction) {
                _ if seen.len() > 4000 => return false,
                Flow::InterruptReturn => return false,
                Flow::Return => has_ret = true,
                Flow::Jump(target) => pending.push(target),
                Flow::Branch(target) => pending.extend([target, instruction.next_ip32()]),
                Flow::Next | Flow::Call => pending.push(instruction.next_ip32()),
                Flow::Unknown => {}
            }
        }
        has_ret
    }

    /// Whether the code from `start` tests something before it loops or returns, which `for (;;) {}` does not.
    pub(super) fn waits_for_something(&self, start: u32) -> bool {
        let mut address = start;
        for _ in 0..32 {
            let instruction = self.instruction(address);
            address = match flow(&instruction) {
                Flow::Branch(_) => return true,
                Flow::Jump(target) => target,
                Flow::Next => instruction.next_ip32(),
                _ => break,
            };
        }
        false
    }

    /// Whether the loop at `start` touches no memory, port or register, so that nothing can end it.
    pub(super) fn only_jumps(&self, start: u32) -> bool {
        let mut address = start;
        (0..8).any(|_| {
            let instruction = self.instruction(address);
            let compares_registers = matches!(instruction.mnemonic(), Mnemonic::Cmp | Mnemonic::Test | Mnemonic::Nop)
                && (instruction.mnemonic() == Mnemonic::Nop
                    || instruction.op_kinds().all(|kind| kind != OpKind::Memory));
            address = match flow(&instruction) {
                Flow::Jump(target) | Flow::Branch(target) => target,
                Flow::Next if compares_registers => instruction.next_ip32(),
                _ => return false,
            };
            address == start
        })
    }

    /// Whether the function at `address` is a wrapper such as `inb`: short, and without a loop or a call.
    pub(super) fn is_straight_function(&self, address: u32) -> bool {
        let Some(function) = self.executable.and_then(|executable| executable.symbol_at(address)) else { return false };
        let code = self.code(function.address, function.size as usize);
        let mut instructions = Decoder::with_ip(32, &code, function.address.into(), DecoderOptions::NONE).into_iter();
        (1..64).contains(&code.len())
            && instructions.all(|instruction| matches!(flow(&instruction), Flow::Next | Flow::Return))
    }

    /// The value of an instruction's first operand.
    pub(super) fn operand(&self, instruction: &Instruction, registers: &Registers) -> Option<u32> {
        if instruction.op0_kind() == OpKind::Register {
            return register_value(instruction.op0_register(), registers);
        }
        let base = register_value(instruction.memory_base(), registers)?;
        let index =
            register_value(instruction.memory_index(), registers)?.wrapping_mul(instruction.memory_index_scale());
        // The operands that rules ask for are 32 bits wide, as C makes them.
        self.word(base.wrapping_add(index).wrapping_add(instruction.memory_displacement32()))
    }
}

pub(super) fn register_value(register: Register, r: &Registers) -> Option<u32> {
    let index = |first: Register| (register as usize).checked_sub(first as usize).filter(|&index| index < 8);
    let all = [r.eax, r.ecx, r.edx, r.ebx, r.esp, r.ebp, r.esi, r.edi];
    let byte = index(Register::AL).map(|index| all[index % 4] >> (index / 4 * 8) & 0xFF);
    let wider = index(Register::AX).map(|index| all[index] & 0xFFFF).or(index(Register::EAX).map(|index| all[index]));
    byte.or(wider).or((register == Register::None).then_some(0))
}

pub(super) fn uses_sse(instruction: &Instruction) -> bool {
    let is_xmm = |operand| {
        instruction.op_kind(operand) == OpKind::Register
            && (Register::XMM0..=Register::XMM7).contains(&instruction.op_register(operand))
    };
    (0..instruction.op_count()).any(is_xmm)
}

/// In the syntax of gcc's inline assembly.
pub(super) fn disassemble(instruction: &Instruction) -> String {
    let mut text = String::new();
    GasFormatter::new().format(instruction, &mut text);
    text
}

/// The port, if the two bytes before EIP end in an `in` instruction.
pub(crate) fn port_just_read(bytes_before: &[u8], registers: &Registers) -> Option<u16> {
    match *bytes_before {
        // 0xE4 is also the middle of `and $n,%esp`, so only the ports of real devices count.
        [0xE4, port @ (0x20 | 0x21 | 0x40..=0x43 | 0x60..=0x64 | 0x70 | 0x71 | 0x80 | 0x92 | 0xA0 | 0xA1)] => {
            Some(port.into())
        }
        // 0xEC is also the tail of the common `mov -0x14(%ebp)` and `sub $n,%esp`.
        [0x45 | 0x4D | 0x55 | 0x5D | 0x75 | 0x7D | 0x81 | 0x83, _] => None,
        [_, 0xEC | 0xED] => Some(registers.edx as u16),
        _ => None,
    }
}

/// As in `0x1F7 (ATA status)`.
pub(crate) fn port_name(port: u16) -> String {
    let device = match port {
        0x40..=0x43 | 0x61 => "timer",
        0x60 => "keyboard data",
        0x64 => "keyboard and mouse status",
        0x70 | 0x71 => "clock",
        0x1F7 | 0x177 | 0x3F6 | 0x376 => "ATA status",
        0x3DA => "VGA status",
        0x3F4 => "floppy status",
        0x3FD => "COM1 status",
        0x2FD => "COM2 status",
        _ => return format!("0x{port:X}"),
    };
    format!("0x{port:X} ({device})")
}
