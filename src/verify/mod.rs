//! From sources to an observation: the one path that `try`, the loop, `mcp` and `bench` share.

mod brief;
mod lab;
pub(crate) mod observation;
pub(crate) mod steps;

pub(crate) use crate::build::Selection;
pub(crate) use lab::{Lab, Patience, Trial};
pub(crate) use observation::{Boot, Observation, Outcome};
pub(crate) use steps::Step;
