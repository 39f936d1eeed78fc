//! The view for people.
use crate::{event::Sink, verify::Observation, workspace::Workspace};
/// Shows a run's events, on stderr when stdout belongs to JSON.
pub(super) fn sink(workspace: &Workspace, to_stderr: bool) -> Box<dyn Sink> {
    todo!()
}
/// The whole result of `try`.
pub(super) fn show_observation(workspace: &Workspace, observation: &Observation, to_stderr: bool) {
    eprintln!("{}", observation.brief())
}
