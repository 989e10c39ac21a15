//! The clock that this program shares with the kernel and with its tracing helper.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

/// Reads `CLOCK_MONOTONIC`.
pub fn now() -> Duration {
    clock_gettime(ClockId::Monotonic).try_into().unwrap_or_default()
}
