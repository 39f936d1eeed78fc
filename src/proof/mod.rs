//! What must hold for a goal to be met, and the one judge of it. It does not know who wrote the kernel.

mod decoy;
mod hearing;
mod judge;
mod quotes;
mod spec;
mod verdict;
mod words;

pub(crate) use hearing::{Kernel, flaw, play};
pub(crate) use judge::{Judged, Judgement, judge};
pub(crate) use quotes::{Quotation, left_out, quotations};
pub(crate) use spec::{Ledger, Spec};
pub(crate) use verdict::{Demand, Proved, Shortfall, Whose};
pub(crate) use words::in_words;
