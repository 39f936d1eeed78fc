//! The client for llama-server and any OpenAI-compatible server.
use anyhow::Result;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ToolCall {
    /// Never empty, and unique within its reply.
    pub(crate) id: String,
    pub(crate) name: String,
    /// An object. Arguments that could not be read are `{}`, so that history stays valid, and set `problem`.
    pub(crate) arguments: serde_json::Value,
    /// Why the call must not run, for the model: its arguments were no JSON, or were cut off.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) problem: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "role", rename_all = "lowercase")]
pub(crate) enum Message {
    System {
        text: String,
    },
    User {
        text: String,
    },
    /// A user message with a picture. `path` is the screenshot; without `png`, only the text is sent.
    Picture {
        text: String,
        path: String,
        #[serde(skip)]
        png: Option<std::sync::Arc<[u8]>>,
    },
    Assistant {
        text: String,
        reasoning: String,
        calls: Vec<ToolCall>,
    },
    Tool {
        call_id: String,
        text: String,
    },
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct ToolSchema {
    pub(crate) name: String,
    pub(crate) description: String,
    pub(crate) parameters: serde_json::Value,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Request<'a> {
    pub(crate) messages: &'a [Message],
    pub(crate) tools: &'a [ToolSchema],
    /// Constrains the reply to this JSON schema, where the server can.
    pub(crate) json_schema: Option<&'a serde_json::Value>,
    pub(crate) max_tokens: Option<u32>,
    pub(crate) temperature: Option<f64>,
    /// Asks a reasoning model to answer without thinking.
    pub(crate) no_thinking: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Usage {
    pub(crate) prompt_tokens: u64,
    pub(crate) cached_tokens: u64,
    pub(crate) completion_tokens: u64,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Reply {
    pub(crate) text: String,
    pub(crate) reasoning: String,
    /// Calls that came as text are here too, and gone from `text`.
    pub(crate) calls: Vec<ToolCall>,
    /// The token limit ended it.
    pub(crate) cut_off: bool,
    /// `None` if the server reports none.
    pub(crate) usage: Option<Usage>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "stage", rename_all = "snake_case")]
pub(crate) enum Progress {
    Loading,
    Prompt { done: u64, total: u64 },
    Generating { tokens: u64, per_second: f64 },
    Retrying { reason: String, in_seconds: f64 },
}

#[derive(Clone, Debug, Default)]
pub(crate) struct ServerInfo {
    pub(crate) model: String,
    pub(crate) context_tokens: Option<u32>,
    pub(crate) vision: Option<bool>,
    pub(crate) supports_tools: Option<bool>,
}

/// A request that only its sender can mend. Found by downcasting the error of `complete`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Rejected {
    ContextOverflow { context_tokens: Option<u32> },
    Tools,
    Image,
}
impl std::fmt::Display for Rejected {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        todo!()
    }
}
impl std::error::Error for Rejected {}

/// Cheap to clone.
#[derive(Clone)]
pub(crate) struct Client {}
impl Client {
    /// Finds the server and waits while it loads. Fails at once if nothing answers.
    pub(crate) fn connect(
        url: &str,
        model: Option<&str>,
        config: &crate::config::Config,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<Self> {
        todo!()
    }
    pub(crate) fn info(&self) -> &ServerInfo {
        todo!()
    }
    /// Blocks, retries what may pass, and gives `Interrupted` at once on Ctrl-C.
    pub(crate) fn complete(&self, request: &Request<'_>, progress: &mut dyn FnMut(Progress)) -> Result<Reply> {
        todo!()
    }
}
/// tiktoken's count, loaded on first use: about 30 MB, so only for servers that report no usage.
pub(crate) fn estimate_tokens(text: &str) -> usize {
    todo!()
}
