//! Crashes: finds where the fatal chain began, and why it could not be stopped.

use iced_x86::Mnemonic;

use super::fault::{self, DIVIDE_ERROR, DOUBLE_FAULT, INVALID_OPCODE, PAGE_FAULT};
use super::origin::{Cause, CauseKind, Suspect};
use super::tables::has_no_idt;
use super::{Death, Evidence, Finding, code, place, stall};
use crate::vm::state::{Activity, Crash, Registers, Trap, TrapKind};

pub(super) const NOT_ENTERED: &str = "The boot loader never reached the kernel's entry point; the screen may say why.";

pub(super) fn explain(evidence: &Evidence<'_>, crash: &Crash) -> Finding {
    let registers = evidence.registers();
    let here = |say: &dyn Fn(&str) -> String| {
        // VirtualBox has no registers left after a reset.
        let frames =
            if *registers == Registers::default() { Vec::new() } else { evidence.frames(registers.eip, registers) };
        Finding { diagnosis: say(&place(&frames)), frames, ..Finding::default() }
    };
    match crash {
        Crash::TripleFault => triple_fault(evidence),
        Crash::NullCall | Crash::Runaway => wild_jump(evidence, registers),
        Crash::StackOverflow => nested_faults(evidence).unwrap_or_else(|| {
            here(&|place| match evidence.recursing_function(registers) {
                Some(function) => format!("Stack overflow {place}: {function} recurses until the 128 KiB stack is full. Give the recursion an end."),
                None => format!("Stack overflow {place}: the stack holds 128 KiB. Make large local arrays static."),
            })
        }),
        Crash::Reset => here(&|place| format!("The kernel reset the machine {place}, through the keyboard controller or the chipset; there was no triple fault.")),
        Crash::NotEntered => Finding { diagnosis: NOT_ENTERED.into(), ..Finding::default() },
        Crash::Hypervisor(said) => here(&|place| format!("The VM itself stopped ({said}); the kernel was last seen {place}.")),
    }
}

/// The traps that were raised at the very place where the machine died: what began it, and the first exception.
fn fatal_chain<'a>(evidence: &'a Evidence<'_>) -> Option<(&'a Trap, &'a Trap)> {
    let recent = &evidence.state.traps.recent;
    let last = recent.back()?;
    let same_place =
        |trap: &&Trap| (trap.registers.eip, trap.registers.esp) == (last.registers.eip, last.registers.esp);
    let mut earlier = recent.iter().rev().take_while(same_place).peekable();
    let first = std::iter::from_fn(|| earlier.next_if(|trap| trap.kind == TrapKind::Exception)).last()?;
    let may_be_delivery = fault::has_selector_code(first.vector) || first.vector == PAGE_FAULT;
    Some((earlier.next().filter(|_| may_be_delivery).unwrap_or(first), first))
}

fn triple_fault(evidence: &Evidence<'_>) -> Finding {
    let inferred = exception_from_instruction(evidence);
    let Some((origin, first)) = fatal_chain(evidence).or(inferred.as_ref().map(|trap| (trap, trap))) else {
        return unlogged_triple_fault(evidence);
    };
    let unseen = unseen_irq(evidence, origin);
    let origin = unseen.as_ref().unwrap_or(origin);
    let registers = &origin.registers;
    let finding = match origin.kind {
        _ if tried_long_mode(registers) => Finding {
            frames: evidence.frames(registers.eip, registers),
            diagnosis: "This is a 64-bit-only image: it crashed as it switched to long mode, which this 32-bit PC lacks. Use its 32-bit build.".into(),
            ..Finding::default()
        },
        TrapKind::Exception => {
            let mut finding = exception(evidence, first);
            // When the fault itself is in the tables or the stack, saying so twice adds nothing.
            let why = evidence.gate_problem(registers, first.vector).filter(|_| first.vector != DOUBLE_FAULT);
            finding.diagnosis += &match why {
                Some((why, _)) if !finding.diagnosis.contains(&why) => {
                    format!(" {}, so it became a triple fault.", capitalised(&why))
                }
                _ => " No handler could run, so it became a triple fault.".into(),
            };
            finding
        }
        TrapKind::Irq | TrapKind::Software => undeliverable(evidence, origin, first),
    };
    Finding { exception: Some((first.vector, first.error_code)), ..finding }
}

/// Where interrupts go unseen, a line in service with a bad gate is what raised a fault about a selector.
fn unseen_irq(evidence: &Evidence<'_>, fault: &Trap) -> Option<Trap> {
    let [first, second] = evidence.state.pics.filter(|_| evidence.state.traps.are_only_exceptions)?;
    let pic = [second, first].into_iter().find(|pic| pic.in_service != 0)?;
    let vector = pic.base.wrapping_add(pic.in_service.trailing_zeros() as u8);
    let may_be =
        fault.kind == TrapKind::Exception && fault::has_selector_code(fault.vector) && fault.registers.interrupts_on();
    evidence.gate_problem(&fault.registers, vector).filter(|_| may_be)?;
    Some(Trap { kind: TrapKind::Irq, vector, error_code: 0, registers: fault.registers.clone() })
}

/// Long mode is entered by a write to the EFER register, whose number stays in ECX, and then by paging with PAE.
fn tried_long_mode(registers: &Registers) -> bool {
    const EFER: u32 = 0xC000_0080;
    const PAE: u32 = 1 << 5;
    registers.ecx == EFER && registers.cr4 & PAE != 0 && registers.paging_on()
}

/// A hypervisor that logs no exceptions still shows the instruction, and two kinds can raise only one thing.
fn exception_from_instruction(evidence: &Evidence<'_>) -> Option<Trap> {
    let registers = evidence.registers();
    let instruction = evidence.instruction(registers.eip);
    let divides_by_zero = matches!(instruction.mnemonic(), Mnemonic::Div | Mnemonic::Idiv)
        && evidence.operand(&instruction, registers) == Some(0);
    let is_invalid = instruction.mnemonic() == Mnemonic::Ud2
        || (instruction.is_invalid() && !evidence.code(registers.eip, 1).is_empty());
    let vector =
        [(divides_by_zero, DIVIDE_ERROR), (is_invalid, INVALID_OPCODE)].into_iter().find(|(holds, _)| *holds)?.1;
    Some(Trap { kind: TrapKind::Exception, vector, error_code: 0, registers: registers.clone() })
}

fn unlogged_triple_fault(evidence: &Evidence<'_>) -> Finding {
    let registers = evidence.registers();
    let frames = evidence.frames(evidence.resting_address(registers.eip), registers);
    let instruction = code::disassemble(&evidence.instruction(registers.eip));
    let idt = match (has_no_idt(registers), registers.interrupts_on()) {
        (true, true) => " Interrupts are on and no IDT is loaded, which the first timer tick does not survive.",
        (true, false) => " No IDT is loaded.",
        _ => "",
    };
    let diagnosis = format!(
        "Triple fault {}, before `{instruction}`.{idt} This VM does not log the exception; --backend qemu does.",
        place(&frames)
    );
    Finding { frames, diagnosis, ..Finding::default() }
}

/// An exception that an instruction raised.
fn exception(evidence: &Evidence<'_>, trap: &Trap) -> Finding {
    let registers = &trap.registers;
    let finding = if evidence.is_code(registers.eip) || registers.cs & 3 == 3 {
        // The fetch after `mov %eax, %cr0` is the first to go through the new tables.
        let enabled_paging = trap.vector == PAGE_FAULT
            && registers.cr2 == registers.eip
            && evidence.code(registers.eip.wrapping_sub(3), 2) == [0x0F, 0x22];
        let frames = evidence.frames(registers.eip.wrapping_sub(enabled_paging.into()), registers);
        let via = evidence.locate(registers.eip);
        let inside = via.function.as_ref().filter(|_| frames.first().is_some_and(|own| own.function != via.function));
        let place =
            inside.map_or_else(|| place(&frames), |function| format!("in {function}, called {}", place(&frames)));
        let diagnosis = fault::cause(evidence, trap, &place);
        Finding { suspect: bad_pointer(evidence, trap, &diagnosis), diagnosis, frames, ..Finding::default() }
    } else {
        wild_jump(evidence, registers)
    };
    Finding { exception: Some((trap.vector, trap.error_code)), ..finding }
}

/// The variable or heap word from which a faulting access took its address. A local one is in plain sight.
fn bad_pointer(evidence: &Evidence<'_>, trap: &Trap, diagnosis: &str) -> Option<Suspect> {
    let registers = &trap.registers;
    let base = Some(evidence.instruction(registers.eip).memory_base()).filter(|_| trap.vector == PAGE_FAULT)?;
    let word =
        evidence.loaded_from(base, registers.eip, registers).filter(|word| word.abs_diff(registers.ebp) > 4096)?;
    let is_the_address = registers.cr2.wrapping_sub(evidence.word(word)?) < 4096 && trap.error_code & 1 == 0;
    is_the_address.then(|| Suspect::new(CauseKind::PointerWritten, word, 4, diagnosis.into()))
}

/// An interrupt whose delivery raised `first`.
fn undeliverable(evidence: &Evidence<'_>, origin: &Trap, first: &Trap) -> Finding {
    let (registers, vector) = (&origin.registers, origin.vector);
    let is_irq = origin.kind == TrapKind::Irq;
    let frames =
        evidence.frames(if is_irq { evidence.resting_address(registers.eip) } else { registers.eip }, registers);
    let place = place(&frames);
    if let Some(diagnosis) = stall::bios_call(origin, &place) {
        return Finding { frames, diagnosis, ..Finding::default() };
    }
    let what = if is_irq {
        format!("{} arrived on vector {vector} {place}", stall::irq_name(evidence, vector))
    } else {
        format!("`int {vector:#x}` ran {place}")
    };
    if let Some((table, load)) = evidence.table_given_to_lidt() {
        let diagnosis = format!(
            "{what}, but the IDT's limit is {} and its base {:#x}: `lidt` in {load} is given the table `{table}` itself. \
             It takes an IDT pointer: a packed 16-bit limit and 32-bit address.",
            registers.idt.limit, registers.idt.base
        );
        return Finding {
            frames,
            diagnosis,
            cause: Some(Cause::at(CauseKind::IdtPointerWrong, &load)),
            ..Finding::default()
        };
    }
    let mut suspect = None;
    let mut diagnosis = match evidence.gate_problem(registers, vector) {
        Some((why, fix)) => {
            let gate = evidence.gate(registers, vector).map(|_| registers.idt.base.wrapping_add(8 * u32::from(vector)));
            suspect = gate.map(|gate| Suspect::new(CauseKind::IdtOverwritten, gate, 8, format!("{what}, but {why}.")));
            format!("{what}, but {why}. {fix}")
        }
        None if !is_irq && registers.cs & 3 == 3 && first.error_code & 2 != 0 => {
            format!("{what} in ring 3, but its gate is for ring 0. Give it the flags 0xEE.")
        }
        None if registers.cs & 3 == 3 && registers.tr == 0 => format!(
            "{what} in ring 3, but no TSS is loaded to give the kernel's stack. Fill in ss0 and esp0, and run ltr."
        ),
        None => format!(
            "{what}, and entering its handler raised {} (ESP={:#x}).",
            fault::describe(first.vector, first.error_code),
            registers.esp
        ),
    };
    if is_irq && vector < 32 {
        diagnosis += " The PIC is not remapped either: move IRQs to vectors 32 to 47 before sti.";
    }
    Finding { frames, diagnosis, suspect, ..Finding::default() }
}

/// The processor is outside the kernel's code. Executing zeros leaves the stack as the jump left it.
fn wild_jump(evidence: &Evidence<'_>, registers: &Registers) -> Finding {
    let (eip, esp) = (registers.eip, registers.esp);
    let finding = |frames, diagnosis| Finding { frames, diagnosis, ..Finding::default() };
    // Zeros decode as two-byte instructions, so the processor drifts upwards from where it landed.
    let led_here = |target: u32| eip.wrapping_sub(target) < 16 << 20 && !evidence.is_code(target);
    let target = if eip == 0 { "address 0".to_owned() } else { format!("{eip:#x}, outside the kernel's code") };
    let delivered = evidence.state.traps.recent.iter().rev().find(|trap| evidence.is_code(trap.registers.eip));
    if let Some(trap) = delivered.filter(|trap| trap.registers.esp.wrapping_sub(esp) <= 16)
        && let Some((why, fix)) = evidence.gate_problem(&trap.registers, trap.vector)
    {
        let frames = evidence.frames(evidence.resting_address(trap.registers.eip), &trap.registers);
        let diagnosis = format!("Vector {} was raised {}, but {why}. {fix}", trap.vector, place(&frames));
        return finding(frames, diagnosis);
    }
    let call = evidence.word(esp).and_then(|address| evidence.call_before(address));
    let popped = evidence.word(esp.wrapping_sub(4)).filter(|&address| led_here(address));
    let is_direct = |call: &iced_x86::Instruction| {
        call.op0_kind() == iced_x86::OpKind::NearBranch32 && evidence.is_code(call.near_branch32())
    };
    if let Some(call) = call.filter(|call| !is_direct(call)) {
        let frames = evidence.locate_all(evidence.callers(registers));
        let word = evidence.call_pointer(&call, registers);
        let value = word.and_then(|word| evidence.word(word)).filter(|&value| led_here(value));
        let target =
            value.filter(|&value| value != 0).map_or(target, |value| format!("{value:#x}, outside the kernel's code"));
        let pointer = if eip == 0 { "null" } else { "bad" };
        let facts = format!("A call through a {pointer} function pointer {} went to {target}.", place(&frames));
        let diagnosis = format!("{facts} Set the pointer, or test it before the call.");
        let suspect = value.and(word).map(|word| Suspect::new(CauseKind::FunctionPointerWritten, word, 4, facts));
        return Finding { suspect, ..finding(frames, diagnosis) };
    }
    let Some(popped) = popped else {
        let frames = evidence.locate_all(evidence.callers(registers));
        let last = if frames.is_empty() {
            String::new()
        } else {
            format!(" The innermost call on the stack is {}.", place(&frames))
        };
        return finding(frames, format!("A wild jump took the processor to {target}.{last}"));
    };
    // The frame that has just been left still lies below ESP, and under it the calls that it made.
    let below = (evidence.memory)(esp.wrapping_sub(2048), 2040).unwrap_or_default();
    let stale = below
        .as_chunks()
        .0
        .iter()
        .rev()
        .map(|word| u32::from_le_bytes(*word))
        .find(|&word| evidence.is_code(word) && evidence.call_before(word).is_some());
    let frames = evidence.locate_all(stale.map(|address| address - 1));
    let bytes = popped.to_le_bytes();
    let text = if bytes.iter().all(|byte| (b' '..=b'~').contains(byte)) {
        format!(" (the text \"{}\")", String::from_utf8_lossy(&bytes))
    } else {
        String::new()
    };
    let last = if frames.is_empty() {
        String::new()
    } else {
        format!("; the last call below it on the stack was made {}", place(&frames))
    };
    let facts = format!(
        "A wild return went to {popped:#x}{text}, outside the kernel's code: the return address on the stack was overwritten"
    );
    let diagnosis =
        format!("{facts} or never there{last}. Look for a local array that overflows, or unbalanced pushes and pops.");
    let suspect = Some(Suspect::new(CauseKind::ReturnAddressOverwritten, esp.wrapping_sub(4), 4, format!("{facts}.")));
    Finding { suspect, ..finding(frames, diagnosis) }
}

/// A handler that returns to the instruction that faulted, which faults again.
pub(super) fn storm(evidence: &Evidence<'_>) -> Option<Finding> {
    let trap = evidence.state.traps.storm()?;
    let mut finding = exception(evidence, trap);
    let handler = evidence
        .gate(&trap.registers, trap.vector)
        .map_or_else(String::new, |gate| format!(" {}", evidence.name_of(gate.handler)));
    finding.diagnosis += &format!(
        " The handler{handler} returns to the same instruction, which faults again for ever: a handler must mend the cause or halt."
    );
    Some(finding)
}

/// A handler that itself faults, until the stack is full.
fn nested_faults(evidence: &Evidence<'_>) -> Option<Finding> {
    let traps = &evidence.state.traps;
    let last = traps
        .recent
        .back()
        .filter(|last| traps.recent.len() > 8 && last.registers.esp.wrapping_sub(evidence.registers().esp) < 4096)?;
    let descends = traps
        .recent
        .iter()
        .zip(traps.recent.iter().skip(1))
        .all(|(outer, inner)| inner.registers.esp < outer.registers.esp);
    if !descends {
        return None;
    }
    if last.kind != TrapKind::Exception {
        let frames = evidence.frames(last.registers.eip, &last.registers);
        let diagnosis = format!(
            "Stack overflow: vector {} keeps interrupting its own handler {}. Return from a handler before enabling interrupts again.",
            last.vector,
            place(&frames)
        );
        return Some(Finding { frames, diagnosis, ..Finding::default() });
    }
    let firsts = traps.seen.values().map(|(_, trap)| trap).filter(|trap| trap.kind == TrapKind::Exception);
    let mut finding = exception(evidence, firsts.max_by_key(|trap| trap.registers.esp)?);
    finding.diagnosis += &format!(
        " Then the handler itself faults again and again until the stack overflows: {}",
        exception(evidence, last).diagnosis
    );
    Some(finding)
}

/// The kernel stopped inside an exception's handler, as a panic does.
pub(super) fn handler_never_returned(evidence: &Evidence<'_>) -> Option<Finding> {
    let state = evidence.state;
    let trap = &state.traps.last_exception.as_ref()?.1;
    // A kernel that polls a port is waiting for input, and so lives on.
    let is_polling = code::port_just_read(&evidence.code(state.registers.eip.wrapping_sub(2), 2), &state.registers);
    let spins = evidence.is_stuck && !state.registers.interrupts_on() && is_polling.is_none();
    let top = evidence.handler_stack(&trap.registers)?;
    let pushed = if trap.registers.cs & 3 == 0 { 12 } else { 20 };
    let is_inside = top.wrapping_sub(state.registers.esp) < 16 << 10
        && evidence.word(top.wrapping_sub(pushed)) == Some(trap.registers.eip)
        && top.wrapping_sub(state.registers.esp) >= pushed;
    if !(state.activity == Activity::Halted || spins) || !is_inside || state.traps.recent.back() != Some(trap) {
        return None;
    }
    let handler = evidence.gate(&trap.registers, trap.vector)?.handler;
    let death = Some(Death { vector: trap.vector, raised_at: trap.registers.eip, handler });
    let (origin, first) = fatal_chain(evidence)?;
    let mut finding = if origin.kind == TrapKind::Exception {
        exception(evidence, first)
    } else {
        undeliverable(evidence, origin, first)
    };
    let stopped = evidence.frames(evidence.resting_address(state.registers.eip), &state.registers);
    finding.diagnosis +=
        &format!(" The handler for {} ran, and the kernel stopped {}.", fault::mnemonic(trap.vector), place(&stopped));
    Some(Finding { exception: Some((first.vector, first.error_code)), death, ..finding })
}

fn capitalised(clause: &str) -> String {
    let mut characters = clause.chars();
    characters.next().map(|first| first.to_uppercase().chain(characters).collect()).unwrap_or_default()
}
