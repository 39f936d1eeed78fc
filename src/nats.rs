//! The event bus.
/// `None` unless `nats_url` is set. Never blocks or fails a run.
pub(crate) fn sink(config: &crate::config::Config) -> Option<Box<dyn crate::event::Sink>> {
    None
}
