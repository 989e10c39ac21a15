//! Measurements: counting what is allocated while a closure or future runs.

pub mod blocks;
pub mod counter;
pub mod exclusive;
mod handle;
mod measurement;
mod on_drop;
mod report;
mod settle;
mod thread_id;
mod turn;
mod unpolled;
mod untracked;

pub use exclusive::Exclusive;
pub use handle::Handle;
pub use measurement::{Measurement, measure, measure_future, require_allocator};
pub use report::Report;
pub use turn::{ProcessTurn, yield_now};
pub use unpolled::warn_if_future;
pub use untracked::{Untracked, untracked};
