//! `mcp`: offers the tools to an MCP client. Stdout carries only the protocol.

use anyhow::Result;

use super::{Invocation, terminal};
use crate::agent::prompts;
use crate::error::Exit;
use crate::event::Events;
use crate::tools::{Task, Toolbox};
use crate::{journal, mcp, nats};

#[derive(clap::Args)]
pub(super) struct Args {}

pub(super) fn run(Args {}: Args, invocation: &Invocation) -> Result<Exit> {
    let Invocation { workspace, config, checks, .. } = invocation;
    let _lock = workspace.lock("an MCP server")?;
    let events = Events::default();
    events.add(terminal::sink(workspace, true));
    nats::sink(config).into_iter().for_each(|sink| events.add(sink));
    let mut toolbox = Toolbox::new(workspace, config, &events, None)?;
    // The goal is between the client and its user.
    toolbox.begin(Task {
        run: format!("mcp-{}", journal::new_run_id(workspace)?),
        goal: String::new(),
        checks: checks.clone(),
    })?;
    let method = prompts::system(config.tools, config, &workspace.reference_names()?);
    let instructions = prompts::paragraphs([method, prompts::checks(checks), toolbox.recall_for_goal()]);
    let served = mcp::serve(&mut toolbox, instructions);
    served.and(toolbox.stop())?;
    Ok(Exit::Proved)
}
