//! Turns Ctrl-C, or the end of `--duration`, into a flag that commands poll, so that they can clean up.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Result, ensure};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::clock;

/// How long a traced command keeps running after the deadline, so that a last snapshot of it can be taken.
const LAST_LOOK: Duration = Duration::from_millis(100);

static SIGNALLED: OnceLock<Arc<AtomicBool>> = OnceLock::new();
static DEADLINE: OnceLock<Duration> = OnceLock::new();

/// From now on SIGINT, SIGTERM and SIGHUP only make [`requested`] true.
pub fn watch() -> Result<()> {
    let flag = Arc::new(AtomicBool::new(false));
    if SIGNALLED.set(Arc::clone(&flag)).is_ok() {
        for signal in [SIGINT, SIGTERM, SIGHUP] {
            signal_hook::flag::register(signal, Arc::clone(&flag))?;
        }
    }
    Ok(())
}

/// Sets a deadline, after which [`requested`] is true without any signal.
pub fn request_after(time: Duration) {
    let _ = DEADLINE.set(clock::now().saturating_add(time));
}

/// Whether the deadline has passed at `time`, which is a reading of [`clock::now`].
pub fn is_due(time: Duration) -> bool {
    DEADLINE.get().is_some_and(|&deadline| time >= deadline)
}

/// Whether the time for the last snapshot has passed too, so that the traced command must be stopped.
pub fn is_overdue(time: Duration) -> bool {
    is_due(time.saturating_sub(LAST_LOOK))
}

fn is_signalled() -> bool {
    SIGNALLED.get().is_some_and(|flag| flag.load(Ordering::Relaxed))
}

/// Whether the traced command may already be shutting down at `time`. Ctrl-C reaches it without our help.
pub fn may_be_ending(time: Duration) -> bool {
    is_signalled() || is_overdue(time)
}

pub fn requested() -> bool {
    is_signalled() || DEADLINE.get().is_some() && is_due(clock::now())
}

/// Fails if an interrupt was requested. This suits work whose partial results are not worth keeping.
pub fn check() -> Result<()> {
    ensure!(!requested(), "interrupted");
    Ok(())
}
