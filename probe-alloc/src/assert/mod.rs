//! Verdicts on measurements, and the messages that explain a failure.

mod constant;
mod growth;
mod limits;
mod numbers;
mod sites;
mod stack;
mod symbols;
pub mod whole_process;

pub use constant::{Scaling, assert_constant_memory, assert_constant_memory_at};
pub use growth::{assert_no_growth, assert_no_growth_over};

use crate::measure::blocks::process;

/// Ends the message of a failure over the whole process.
const ALL_THREADS: &str =
    "\nnote: every thread is counted, those of other tests too; to rule them out, run this test alone";

/// Whether `bytes` more over `units` is growth. The tolerance is a tenth of a byte per unit, so even
/// one bit per unit is.
fn exceeds_tolerance(bytes: usize, units: usize) -> bool {
    bytes > units / 10
}

/// Panics with `message`, which is built outside every measurement and outside the profile.
#[track_caller]
fn fail(message: impl FnOnce() -> String) -> ! {
    // A measurement of the whole process is still running, and would record the printing of a backtrace.
    let _left_out = process::leave_out();
    std::panic::panic_any(crate::untracked(message))
}
