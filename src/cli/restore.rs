//! The `restore` command.
#[derive(clap::Args)]
pub(super) struct Args {}
pub(super) fn run(args: Args, invocation: &super::Invocation) -> anyhow::Result<crate::error::Exit> {
    todo!()
}
