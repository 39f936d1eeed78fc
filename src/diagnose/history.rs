//! Crashes that the traps before them explain: the stack went wrong earlier than it showed.

use super::{Evidence, Finding, place};
use crate::vm::state::{Trap, TrapKind};

/// Tasks take turns, so one task's stack is seen at every so many interrupts.
const MOST_TASKS: usize = 4;
const LEAST_SINKINGS: usize = 12;

pub(super) fn explain(evidence: &Evidence<'_>) -> Option<Finding> {
    bad_kernel_stack(evidence).or_else(|| sinking_stack(evidence))
}

/// A trap from ring 3 switches to the stack that the TSS names.
fn bad_kernel_stack(evidence: &Evidence<'_>) -> Option<Finding> {
    let trap = evidence.state.traps.recent.iter().rfind(|trap| trap.registers.cs & 3 == 3)?;
    let top = evidence.handler_stack(&trap.registers)?;
    // Below 0 the frame wraps into the firmware's ROM.
    if top >= 20 && evidence.word(top - 4).is_some() {
        return None;
    }
    let frames = evidence.frames(trap.registers.eip, &trap.registers);
    let diagnosis = format!(
        "Vector {} was raised in ring 3 {}, but the TSS's esp0 is {top:#x}, where no stack can be. Set esp0 to the top of a kernel stack.",
        trap.vector,
        place(&frames)
    );
    Some(Finding { frames, diagnosis, ..Finding::default() })
}

fn sinking_stack(evidence: &Evidence<'_>) -> Option<Finding> {
    let recent = &evidence.state.traps.recent;
    let vector = recent.iter().rfind(|trap| trap.kind == TrapKind::Irq)?.vector;
    let turns: Vec<&Trap> = recent.iter().filter(|trap| (trap.kind, trap.vector) == (TrapKind::Irq, vector)).collect();
    let stacks: Vec<u32> = turns.iter().map(|trap| trap.registers.esp).collect();
    let bytes = steady_sinking(&stacks)?;
    // One stack that sinks is also what a recursion or a handler that interrupts itself looks like.
    let is_recursion = turns.iter().any(|trap| evidence.recursing_function(&trap.registers).is_some());
    let is_nested = turns.windows(2).all(|pair| pair[0].registers.esp.wrapping_sub(pair[1].registers.esp) == bytes)
        && turns.windows(2).all(|pair| pair[0].registers.ebp != pair[1].registers.ebp);
    let handler =
        evidence.gate(&turns[0].registers, vector).map(|gate| format!(" ({})", evidence.name_of(gate.handler)));
    let diagnosis = format!(
        "Stack overflow: before the crash a stack sank by {bytes} bytes each time that vector {vector} came back to it. \
         Its handler{} or the task switch leaks that much: it must give back the very ESP that it interrupted.",
        handler.unwrap_or_default()
    );
    (!is_recursion && !is_nested).then(|| Finding { diagnosis, ..Finding::default() })
}

/// By how much the stack pointers sink from one turn of a task to its next, if many in a row do so alike.
fn steady_sinking(stacks: &[u32]) -> Option<u32> {
    (1..=MOST_TASKS).find_map(|tasks| {
        let steps: Vec<u32> =
            stacks.iter().zip(stacks.iter().skip(tasks)).map(|(then, now)| then.wrapping_sub(*now)).collect();
        let longest = steps.chunk_by(PartialEq::eq).max_by_key(|alike| alike.len())?;
        ((4..=256).contains(&longest[0]) && longest.len() >= LEAST_SINKINGS).then_some(longest[0])
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_leak_shows_through_tasks_that_take_turns_and_a_busy_stack_is_none() {
        let two_tasks: Vec<u32> = (0..30).map(|turn| 0x9000 + turn % 2 * 0x4000 - turn / 2 * 12).collect();
        assert_eq!(steady_sinking(&two_tasks), Some(12));
        let busy: Vec<u32> = (0..30).map(|turn| 0x9000 - turn % 3 * 16).collect();
        assert_eq!(steady_sinking(&busy), None);
    }
}
