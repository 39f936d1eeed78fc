//! The present sources and their guest.

pub(crate) mod outputs;
