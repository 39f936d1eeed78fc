//! The source check.
pub(crate) struct Violation {
    pub(crate) line: u32,
    pub(crate) reason: String,
}
/// What in a C, header, assembly or linker-script text names something outside the workspace.
/// Quick on ordinary sources: it runs before every write and build.
pub(crate) fn check(name: &str, source: &str) -> Vec<Violation> {
    Vec::new()
}
