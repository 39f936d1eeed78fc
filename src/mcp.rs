//! The tools for an MCP client, on stdio.
//!
//! The toolbox stays on the calling thread, because children die with the thread that started them. The protocol
//! has a thread of its own, so pings are answered during a build.

use std::sync::mpsc;

use anyhow::{Context, Result, anyhow};
use base64::prelude::{BASE64_STANDARD, Engine};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use tokio::sync::oneshot;

use crate::llm::{ToolCall, ToolSchema};
use crate::tools::{ToolResult, Toolbox};
use crate::{cancel, secrets};

type Job = (ToolCall, oneshot::Sender<ToolResult>);

/// Runs calls one at a time until the client closes stdin, or until Ctrl-C.
pub(crate) fn serve(toolbox: &mut Toolbox, instructions: String) -> Result<()> {
    let (jobs, queue) = mpsc::channel::<Job>();
    let server = Server { tools: toolbox.schemas().into_iter().map(listed).collect(), instructions, jobs };
    let protocol = std::thread::spawn(|| speak(server));
    for (call, reply) in queue.iter().filter(|(_, reply)| !reply.is_closed()) {
        // What would end a run is only this call's failure: the person at the client can mend it and go on.
        let result = match toolbox.call_all(&[call]) {
            Ok(mut results) => results.pop().unwrap_or_default(),
            Err(error) => ToolResult { text: format!("{error:#}"), failed: true, picture: None },
        };
        let _ = reply.send(result);
    }
    protocol.join().map_err(|_| anyhow!("the MCP connection failed"))??;
    Ok(cancel::check()?)
}

fn speak(server: Server) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let session = async {
        match server.serve(rmcp::transport::stdio()).await {
            Ok(running) => running.waiting().await.map(drop).context("the MCP connection failed"),
            Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
            Err(error) => Err(error).context("stdin does not speak MCP; start this command from an MCP client"),
        }
    };
    let ended = runtime.block_on(async {
        tokio::select! {
            ended = session => ended,
            () = cancel::wait() => Ok(()),
        }
    });
    // A read of stdin cannot be cancelled, so it is not waited for.
    runtime.shutdown_background();
    ended
}

fn listed(schema: ToolSchema) -> Tool {
    Tool::new(schema.name, schema.description, schema.parameters.as_object().cloned().unwrap_or_default())
}

struct Server {
    tools: Vec<Tool>,
    instructions: String,
    jobs: mpsc::Sender<Job>,
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION")))
            .with_instructions(&self.instructions)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.tools.clone()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let call = ToolCall {
            id: context.id.to_string(),
            name: request.name.into(),
            arguments: request.arguments.unwrap_or_default().into(),
            problem: None,
        };
        let (reply, answer) = oneshot::channel();
        let _ = self.jobs.send((call, reply));
        // Dropping `answer` withdraws a call that has not begun.
        let Some(Ok(result)) = context.ct.run_until_cancelled(answer).await else {
            return Err(ErrorData::internal_error("the call was cancelled", None));
        };
        let picture = result.picture.map(|(_, png)| ContentBlock::image(BASE64_STANDARD.encode(png), "image/png"));
        let content = [ContentBlock::text(secrets::redact(&result.text))].into_iter().chain(picture).collect();
        Ok(if result.failed { CallToolResult::error(content) } else { CallToolResult::success(content) }.into())
    }
}
