//! The only code that opens sockets.
use anyhow::Result;
use std::time::Duration;
pub(crate) struct Response {
    pub(crate) status: u16,
    pub(crate) retry_after: Option<Duration>,
    pub(crate) body: String,
}
/// One whole exchange: a GET, or a POST of `json`. No redirects, no proxy for a local URL, `Interrupted` on Ctrl-C.
pub(crate) fn fetch(
    url: &str,
    bearer: Option<&str>,
    json: Option<&serde_json::Value>,
    limit: Duration,
) -> Result<Response> {
    todo!()
}
/// Waits, or gives `Interrupted` on Ctrl-C.
pub(crate) fn pause(span: Duration) -> Result<()> {
    todo!()
}
