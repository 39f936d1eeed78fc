//! A scripted model server on loopback.
#![allow(unused_variables)]
use serde_json::Value;
/// One answer to a chat request. Streamed as llama-server does.
#[derive(Clone)]
pub struct Answer {}
impl Answer {
    pub fn text(text: &str) -> Self {
        todo!()
    }
    pub fn call(name: &str, arguments: Value) -> Self {
        todo!()
    }
    /// Adds another call to the same reply.
    pub fn and_call(self, name: &str, arguments: Value) -> Self {
        todo!()
    }
    /// Arguments exactly as given, JSON or not.
    pub fn raw_call(name: &str, arguments: &str) -> Self {
        todo!()
    }
    pub fn reasoning(self, reasoning: &str) -> Self {
        todo!()
    }
    /// `finish_reason: "length"`.
    pub fn cut_off(self) -> Self {
        todo!()
    }
    pub fn status(code: u16, body: &str) -> Self {
        todo!()
    }
    /// The connection closes half way through the stream.
    pub fn dropped(self) -> Self {
        todo!()
    }
    /// Never answers.
    pub fn silence() -> Self {
        todo!()
    }
}
/// What `/props` says. The context size is enforced, and usage reported, by cl100k counts.
#[derive(Clone)]
pub struct Props {
    pub context_tokens: usize,
    pub vision: bool,
    pub supports_tools: bool,
}
impl Default for Props {
    fn default() -> Self {
        Self { context_tokens: 32768, vision: false, supports_tools: true }
    }
}
pub struct ModelServer {}
impl ModelServer {
    /// Gives the answers in order, then HTTP 400.
    pub fn scripted(answers: impl IntoIterator<Item = Answer>) -> Self {
        todo!()
    }
    /// Answers each request body with a function.
    pub fn start(props: Props, answer: impl FnMut(&Value) -> Answer + Send + 'static) -> Self {
        todo!()
    }
    pub fn url(&self) -> String {
        todo!()
    }
    /// The chat request bodies so far.
    pub fn requests(&self) -> Vec<Value> {
        todo!()
    }
    /// Blocks until that many chat requests have arrived.
    pub fn wait_for_requests(&self, count: usize) {
        todo!()
    }
    /// What was wrong with each request that llama-server or OpenAI would reject, as with an orphaned tool result.
    pub fn malformed(&self) -> Vec<String> {
        todo!()
    }
}
