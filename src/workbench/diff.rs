//! Unified diffs, for gates, the record and remembered fixes.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::workspace::Sources;

/// After this a diff is still right, but no longer the shortest.
const DIFF_TIME: Duration = Duration::from_millis(200);

/// Empty if nothing changed.
pub(super) fn of_file(name: &str, before: &str, after: &str) -> String {
    let lines = similar::TextDiff::configure().timeout(DIFF_TIME).diff_lines(before, after);
    lines.unified_diff().missing_newline_hint(false).header(&format!("a/{name}"), &format!("b/{name}")).to_string()
}

pub(crate) fn of_sources(before: &Sources, after: &Sources) -> String {
    let names: BTreeSet<&str> = before.texts().chain(after.texts()).map(|(name, _)| name).collect();
    let diff = |name| of_file(name, before.text(name).unwrap_or_default(), after.text(name).unwrap_or_default());
    names.into_iter().map(diff).collect()
}
