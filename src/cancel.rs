//! Stop requests: the first Ctrl-C asks, the second exits.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result};
use tokio::sync::Notify;

use crate::error::{Exit, Interrupted};

type Cleanup = Box<dyn Fn() + Send>;

static REQUESTED: AtomicBool = AtomicBool::new(false);
static WAKE: Notify = Notify::const_new();
static BEFORE_ABORT: Mutex<Option<Cleanup>> = Mutex::new(None);

/// Handles SIGINT, SIGTERM and SIGHUP from now on.
pub(crate) fn install() -> Result<()> {
    ctrlc::set_handler(|| {
        if REQUESTED.swap(true, Ordering::SeqCst) {
            if let Some(cleanup) = &*BEFORE_ABORT.lock().unwrap_or_else(PoisonError::into_inner) {
                cleanup();
            }
            std::process::exit(Exit::Interrupted as i32);
        }
        WAKE.notify_waiters();
    })
    .context("cannot handle Ctrl-C")
}

/// Sets what a second Ctrl-C must still do: a VirtualBox VM does not die with this process.
pub(crate) fn before_abort(cleanup: Option<Cleanup>) {
    *BEFORE_ABORT.lock().unwrap_or_else(PoisonError::into_inner) = cleanup;
}

pub(crate) fn requested() -> bool {
    REQUESTED.load(Ordering::SeqCst)
}

pub(crate) fn check() -> Result<(), Interrupted> {
    if requested() { Err(Interrupted) } else { Ok(()) }
}

/// Forgets the request, so that `chat` can take another goal.
pub(crate) fn reset() {
    REQUESTED.store(false, Ordering::SeqCst);
}

/// Completes once a stop is requested.
pub(crate) async fn wait() {
    let woken = WAKE.notified();
    if !requested() {
        woken.await;
    }
}
