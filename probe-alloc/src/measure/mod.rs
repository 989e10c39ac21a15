//! Measurements: counting what is allocated while a closure or future runs.

pub mod counter;
pub mod exclusive;
mod handle;
mod measurement;
mod report;
mod stats_only;
mod untracked;

pub use exclusive::Exclusive;
pub use handle::Handle;
pub use measurement::{Measurement, measure, measure_future, require_allocator};
pub use report::Report;
#[cfg(feature = "async_tokio")]
pub use stats_only::memory_measured_future;
pub use stats_only::{memory_measured, memory_measured_exclusive};
pub use untracked::{Hidden, untracked};
