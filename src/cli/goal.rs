//! The main job.
pub(super) fn run(goal: String, invocation: &super::Invocation) -> anyhow::Result<crate::error::Exit> {
    todo!()
}
