//! Ctrl-C as a request that commands poll, so that they can clean up before they stop.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use anyhow::{Result, ensure};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

static REQUESTED: OnceLock<Arc<AtomicBool>> = OnceLock::new();

/// From now on SIGINT, SIGTERM and SIGHUP only make [`requested`] true.
pub fn watch() -> Result<()> {
    let flag = Arc::new(AtomicBool::new(false));
    if REQUESTED.set(Arc::clone(&flag)).is_ok() {
        for signal in [SIGINT, SIGTERM, SIGHUP] {
            signal_hook::flag::register(signal, Arc::clone(&flag))?;
        }
    }
    Ok(())
}

pub fn requested() -> bool {
    REQUESTED.get().is_some_and(|flag| flag.load(Ordering::Relaxed))
}

/// Turns a request into an error, for work that has nothing worth keeping.
pub fn check() -> Result<()> {
    ensure!(!requested(), "interrupted");
    Ok(())
}
