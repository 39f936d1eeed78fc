//! What guided mode shows before the goal: only the calls that the check needs, and the nearest example.

use anyhow::Result;

use super::prompts;
use crate::check::{CpuFact, Step};
use crate::config::Arch;
use crate::llm::Message;
use crate::workbench::Workbench;

/// Whether a step needs a device, and a file of that device's calls, a request and its reply. The first gives the example.
/// Small models copy it. A copied sum fails the check, but a copied label before the answer passes, so keys have none.
type Device = (fn(&Step) -> bool, &'static str);

const DEVICES: [Device; 6] = [
    (|step| matches!(step, Step::Mouse(_)), include_str!("../../prompts/guided/mouse.md")),
    (|step| matches!(step, Step::ExpectPixel { .. }), include_str!("../../prompts/guided/graphics.md")),
    (|step| matches!(step, Step::Keys(_)), include_str!("../../prompts/guided/keys.md")),
    (|step| matches!(step, Step::Serial(_) | Step::ExpectSerial(_)), include_str!("../../prompts/guided/serial.md")),
    (|step| matches!(step, Step::ExpectStyled(_)), include_str!("../../prompts/guided/style.md")),
    (|_| true, include_str!("../../prompts/guided/text.md")),
];

/// Whether a hosted program can pass the check, so that the machine's facts can wait.
fn is_hosted(bench: &Workbench) -> bool {
    let needs_hardware = |step: &Step| step.uses_network() || matches!(step, Step::ExpectCpu(_) | Step::Reboot(_));
    !bench.config.bare && prompts::settings(&bench.config).is_empty() && !bench.spec.check().iter().any(needs_hardware)
}

/// The instructions, and one goal carried through. That is a real earlier turn: small models ignore one in the system message.
pub(super) fn messages(bench: &Workbench, wants_facts: bool) -> Result<Vec<Message>> {
    let check = bench.spec.check();
    let parts = |file: &'static str| file.split_once("\n\n").unwrap_or_default();
    let needed: Vec<_> =
        DEVICES.iter().filter(|(needs, _)| check.iter().any(needs)).map(|(_, file)| parts(file)).collect();
    let all = DEVICES.map(|(_, file)| parts(file));
    let calls: Vec<_> = if needed.is_empty() { &all[..] } else { &needed }.iter().map(|(calls, _)| *calls).collect();
    let system = match is_hosted(bench) && !wants_facts {
        true => format!("{}{}", include_str!("../../prompts/guided.md"), calls.join("\n")),
        false => prompts::paragraphs(["You write bare-metal x86 kernels in C.", &prompts::machine(&bench.config)]),
    };
    let (request, reply) =
        match nearest_reference(bench).map(|name| bench.workspace.read_reference(name)).transpose()?.flatten() {
            Some(code) => (
                prompts::goal(code.lines().next().unwrap_or_default().trim_start_matches('/')),
                format!("```c\n{code}```"),
            ),
            None => {
                let (request, code) =
                    needed.first().unwrap_or(&all[all.len() - 1]).1.split_once("\n\n```").unwrap_or_default();
                (request.into(), format!("```{}", code.trim_end()))
            }
        };
    let reply = Message::Assistant { text: reply, reasoning: String::new(), calls: Vec::new() };
    Ok(vec![Message::System { text: system }, Message::User { text: request }, reply])
}

/// For a check about hardware, and for any in a bare run.
fn nearest_reference(bench: &Workbench) -> Option<&'static str> {
    let (is_bare, is_wide) = (bench.config.bare, bench.config.arch == Some(Arch::X86_64));
    let nearest = |step: &Step| match step {
        Step::ExpectCpu(CpuFact::Paging) => Some(if is_wide { "long_mode_paging.c" } else { "paging_and_heap.c" }),
        Step::ExpectCpu(CpuFact::Vector(_) | CpuFact::Ring3) => {
            Some(if is_wide { "long_mode_idt.c" } else { "gdt_and_idt.c" })
        }
        Step::ExpectCpu(CpuFact::Irq(_)) => Some("timer_interrupt.c"),
        Step::Reboot(_) => Some("ata_disk.c"),
        _ if !is_bare => step.uses_network().then_some("pci_network_card.c"),
        Step::ExpectPixel { .. } => Some("vbe_graphics_and_text.c"),
        Step::Serial(_) | Step::ExpectSerial(_) => Some("serial_port.c"),
        Step::Keys(_) | Step::Mouse(_) | Step::WaitMs(_) => Some("timer_interrupt.c"),
        _ => None,
    };
    bench.spec.check().iter().find_map(nearest).or(is_bare.then_some("text_and_color.c"))
}
