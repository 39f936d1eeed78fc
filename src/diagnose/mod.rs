//! From the state of a machine to the cause, in small pure rules. Where the state does not settle it, they give facts.

mod code;
mod crash;
mod fault;
mod history;
mod link;
mod origin;
mod output;
mod stack;
mod stall;
pub(crate) mod tables;

use origin::Suspect;

use crate::screen::TextScreen;
use crate::symbols::{Executable, Location};
use crate::vm::state::{Activity, Crash, MachineState, Registers};

pub(crate) use code::{port_just_read, port_name};
pub(crate) use link::explain_build_failure;
pub(crate) use origin::{Cause, blame};
pub(crate) use stack::describe_stack;

/// All that the rules may look at.
#[derive(Clone, Copy)]
pub(crate) struct Evidence<'a> {
    pub(crate) state: &'a MachineState,
    pub(crate) executable: Option<&'a Executable>,
    /// The kernel is known and has not been entered. `executable` is then `None`.
    pub(crate) is_in_loader: bool,
    pub(crate) has_drives: bool,
    /// Reads the guest's memory at a virtual address.
    pub(crate) memory: &'a dyn Fn(u32, usize) -> Option<Vec<u8>>,
    /// Gives the text of a source file.
    pub(crate) source: &'a dyn Fn(&str) -> Option<String>,
    /// `None` in a graphics mode.
    pub(crate) text: Option<&'a TextScreen>,
    pub(crate) screen_is_blank: bool,
    /// Something came out on a serial port, port 0xE9 or the network.
    pub(crate) has_other_output: bool,
    /// It has been running for a while without any visible change.
    pub(crate) is_still: bool,
    /// It runs in a loop that comes back to the very same state.
    pub(crate) is_stuck: bool,
    pub(crate) got_keys: bool,
    pub(crate) got_mouse: bool,
}

#[derive(Default)]
pub(crate) struct Finding {
    /// Vector and error code of the first exception in the fatal chain.
    exception: Option<(u8, u32)>,
    /// The place, then its callers.
    pub(crate) frames: Vec<Location>,
    /// Empty when nothing looks wrong.
    pub(crate) diagnosis: String,
    /// The port that a waiting loop reads.
    pub(crate) polled_port: Option<u16>,
    pub(crate) death: Option<Death>,
    pub(crate) cause: Option<Cause>,
    pub(crate) suspect: Option<Suspect>,
}

/// An exception in whose handler the kernel has stopped for good.
pub(crate) struct Death {
    pub(crate) vector: u8,
    pub(crate) raised_at: u32,
    pub(crate) handler: u32,
}

impl Finding {
    /// As in `#GP`, and the same in words with the error code decoded.
    pub(crate) fn exception(&self) -> Option<(String, String)> {
        self.exception.map(|(vector, code)| (fault::mnemonic(vector), fault::describe(vector, code)))
    }
}

pub(crate) fn diagnose(evidence: &Evidence<'_>) -> Finding {
    let mut finding = match &evidence.state.activity {
        Activity::Crashed(crash) => {
            let shown = crash::explain(evidence, crash);
            match history::explain(evidence) {
                Some(earlier) => Finding { exception: shown.exception, ..earlier },
                None => shown,
            }
        }
        _ => crash::storm(evidence)
            .or_else(|| crash::handler_never_returned(evidence))
            .unwrap_or_else(|| stall::explain(evidence)),
    };
    if evidence.is_in_loader && evidence.state.activity != Activity::Crashed(Crash::NotEntered) {
        finding.diagnosis = format!("{} {}", crash::NOT_ENTERED, finding.diagnosis).trim_end().into();
    }
    let is_explained = !finding.diagnosis.is_empty();
    let mut about_output = output::invisible_text(evidence);
    if about_output.is_none() && !is_explained {
        (about_output, finding.suspect) =
            output::nothing_shown(evidence, &finding).map_or((None, None), |(said, suspect)| (Some(said), suspect));
    }
    finding.diagnosis = [finding.diagnosis]
        .into_iter()
        .chain(about_output)
        .filter(|part| !part.is_empty())
        .collect::<Vec<_>>()
        .join(" ");
    finding
}

impl Evidence<'_> {
    fn registers(&self) -> &Registers {
        &self.state.registers
    }

    fn word(&self, address: u32) -> Option<u32> {
        Some(u32::from_le_bytes((self.memory)(address, 4)?.try_into().ok()?))
    }

    /// Without an executable, any address may be code.
    fn is_code(&self, address: u32) -> bool {
        self.executable.is_none_or(|executable| executable.is_code(address))
    }

    fn locate(&self, address: u32) -> Location {
        match self.executable {
            Some(executable) => executable.locate(address, self.source),
            None => Location { address: format!("{address:#010x}"), ..Location::default() },
        }
    }

    /// The name of the function or variable at `address`, else the number.
    pub(crate) fn name_of(&self, address: u32) -> String {
        match self.executable.and_then(|executable| executable.symbol_at(address)) {
            Some(symbol) if symbol.address == address => symbol.name.clone(),
            Some(symbol) => format!("{}+{:#x}", symbol.name, address - symbol.address),
            None => format!("{address:#x}"),
        }
    }
}

/// As in `in average at kernel.c:12`.
fn place(frames: &[Location]) -> String {
    match frames.first() {
        Some(location) if location.function.is_some() => format!("in {location}"),
        Some(location) => format!("at {location}"),
        None => "at an unknown place".into(),
    }
}
