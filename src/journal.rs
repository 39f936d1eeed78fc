//! The journal.
use crate::{event::Event, workspace::Workspace};
use anyhow::Result;
/// The run that `name` names, or the last one.
pub(crate) fn find_run(workspace: &Workspace, name: Option<&str>) -> Result<String> {
    todo!()
}
/// Reads a run's events in order, one at a time, each with its time.
pub(crate) fn replay(
    workspace: &Workspace,
    run: &str,
    each: &mut dyn FnMut(jiff::Timestamp, Event) -> Result<()>,
) -> Result<()> {
    todo!()
}
