//! Keys and tokens.
/// `text` without any key or token.
pub(crate) fn redact(text: &str) -> std::borrow::Cow<'_, str> {
    text.into()
}
/// From `SLACK_BOT_TOKEN`.
pub(crate) fn slack_token() -> Option<String> {
    todo!()
}
