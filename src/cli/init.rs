//! The `init` command.

use anyhow::Result;

use super::Invocation;
use crate::config::{TEMPLATE, WORKSPACE_FILE};
use crate::error::{Exit, refuse};

pub(super) fn run(invocation: &Invocation) -> Result<Exit> {
    let workspace = &invocation.workspace;
    let path = workspace.root().join(WORKSPACE_FILE);
    if path.symlink_metadata().is_ok() {
        refuse!("{} exists already and was left as it is. Move it away to get a fresh one.", path.display());
    }
    workspace.folder("os")?;
    workspace.put(".", WORKSPACE_FILE, TEMPLATE.replace("#require = \"boots\"", "require = \"claims\"").as_bytes())?;
    super::say(&if invocation.json {
        serde_json::json!({ "wrote": WORKSPACE_FILE }).to_string()
    } else {
        format!("Wrote {}", path.display())
    });
    Ok(Exit::Proved)
}
