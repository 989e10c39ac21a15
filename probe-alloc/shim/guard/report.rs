//! Sends the findings of `--guard` to the collector.

use std::num::NonZeroU64;

use crate::recorder::builtin;
use crate::recorder::wire::entry::Entry;
use crate::recorder::wire::guard::GuardReport;
use crate::tls;

/// A pointer as reports carry it. A null pointer, which Rust's allocator can be given, becomes the address 1.
#[inline(always)]
pub fn address(pointer: usize) -> NonZeroU64 {
    NonZeroU64::new(pointer as u64).unwrap_or(NonZeroU64::MIN)
}

pub fn send(report: GuardReport) {
    builtin::write(tls::thread(), Entry::Guard(report, None));
}

/// Sends `report` with the stack of the function that this is inlined into.
#[inline(always)]
pub fn send_with_stack(report: GuardReport) {
    builtin::report_with_stack(tls::thread(), report);
}
