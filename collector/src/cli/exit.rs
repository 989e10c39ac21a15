//! The exit statuses that all commands share.

use std::process::ExitCode;

use crate::report::budget::Outcome;

pub const DONE: u8 = 0;
/// A test or traced command failed, or a budget was broken.
pub const FAILED: u8 = 1;
/// The job could not be done.
pub const UNABLE: u8 = 2;

pub fn for_outcome(outcome: Option<Outcome>) -> ExitCode {
    match outcome {
        None | Some(Outcome::Kept) => ExitCode::from(DONE),
        Some(Outcome::Broken) => ExitCode::from(FAILED),
        Some(Outcome::NoVerdict) => ExitCode::from(UNABLE),
    }
}
