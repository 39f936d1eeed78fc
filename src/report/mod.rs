//! The HTML report.
pub(crate) mod figures;
pub(crate) mod grid;

/// Writes `.maraging/runs/RUN/report.html` from the run's journal.
pub(crate) fn write(workspace: &crate::workspace::Workspace, run: &str) -> anyhow::Result<()> {
    Ok(())
}
