//! From sources to an observation: the one path that `try`, the loop, `mcp` and `bench` share.

mod brief;
mod checks;
mod experiments;
mod foreign;
mod guest;
mod input;
mod inspect;
mod live;
pub(crate) mod observation;
mod observe;
mod patience;
mod reading;
#[cfg(test)]
mod recorded;
mod replay;
mod rig;
mod stepping;
mod watch;

pub(crate) use foreign::ForeignImage;
pub(crate) use live::View;
pub(crate) use observation::{Boot, Observation, Outcome};
pub(crate) use rig::{Image, Lab, Trial};
