//! From sources to an observation: the one path that `try`, the loop, `mcp` and `bench` share.

mod brief;
mod checks;
mod foreign;
mod guest;
mod inspect;
mod lab;
pub(crate) mod observation;
mod observe;
mod watch;

pub(crate) use crate::workspace::Selection;
pub(crate) use foreign::ForeignImage;
pub(crate) use lab::{Lab, Trial};
pub(crate) use observation::{Boot, Observation, Outcome};
pub(crate) use watch::Patience;
