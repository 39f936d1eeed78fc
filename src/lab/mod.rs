//! From sources to an observation: the one path that `try`, the loop, `mcp` and `bench` share.

mod brief;
mod checks;
mod foreign;
mod guest;
mod input;
mod inspect;
pub(crate) mod observation;
mod observe;
mod patience;
mod reading;
mod replay;
mod rig;
mod watch;

pub(crate) use foreign::ForeignImage;
pub(crate) use observation::{Boot, Observation, Outcome};
pub(crate) use rig::{Image, Lab, Trial};
