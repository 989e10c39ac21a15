//! Ctrl-C, or the end of a set time, as a request that commands poll, so that they can clean up before they stop.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Result, ensure};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::clock;

/// How long a command runs on when its time is up, for a last look at it.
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

/// Has [`requested`] become true by itself.
pub fn request_after(time: Duration) {
    let _ = DEADLINE.set(clock::now().saturating_add(time));
}

/// Whether the set time is up at `time` on [the clock](clock).
pub fn is_due(time: Duration) -> bool {
    DEADLINE.get().is_some_and(|&deadline| time >= deadline)
}

/// Whether a command is to be ended by then.
pub fn is_overdue(time: Duration) -> bool {
    is_due(time.saturating_sub(LAST_LOOK))
}

fn is_signalled() -> bool {
    SIGNALLED.get().is_some_and(|flag| flag.load(Ordering::Relaxed))
}

/// Whether a command may have been told to end by then. Ctrl-C reaches it at once.
pub fn may_be_ending(time: Duration) -> bool {
    is_signalled() || is_overdue(time)
}

pub fn requested() -> bool {
    is_signalled() || DEADLINE.get().is_some() && is_due(clock::now())
}

/// Turns a request into an error, for work that has nothing worth keeping.
pub fn check() -> Result<()> {
    ensure!(!requested(), "interrupted");
    Ok(())
}
