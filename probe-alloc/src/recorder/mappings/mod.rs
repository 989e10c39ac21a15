//! Reports the anonymous memory that a program maps for itself.
//!
//! `calls` has a stand-in for `mmap` and for each of its relatives. They pass on every range that may
//! matter, and the collector keeps the table that says which of them count. A mapping with `MAP_NORESERVE`
//! counts only by its touched pages. Only the program can look at those just before they go, so `sparse`
//! keeps such mappings' `ranges` here too. Where there is no shim, `redirect` puts the stand-ins in place.
//!
//! libc's own calls, such as those of its `malloc` and for a thread's stack, never pass a stand-in.

pub mod calls;
mod ranges;
#[allow(dead_code, reason = "the shim exports its stand-ins instead")]
pub mod redirect;
mod sparse;

use std::ops::Range;

use super::abi::Host;
use super::thread::Thread;
use super::transport::connection;
use super::wire::mapping::{Change, Mapping};
use super::{builtin, probes};
#[allow(unused_imports, reason = "only the shim measures stacks")]
pub use sparse::for_each_resident;

/// Whether anyone records mappings now.
#[inline(always)]
fn is_wanted<H: Host>() -> bool {
    connection::current().is_some() || probes::want_mappings() && H::fires_probes()
}

/// A muted thread is inside the recorder or a watched allocator, whose memory is not the program's own.
fn report<H: Host>(change: Change, range: Range<u64>) {
    let (thread, mapping) = (H::thread(), Mapping::new(change, range));
    if !thread.is_muted.get() {
        H::before_mapping(change);
        builtin::mapped(thread, mapping);
        if probes::want_mappings() && H::fires_probes() {
            probes::mapped(thread, mapping);
        }
    }
}

/// Call it before the program gives `range` back. The pages that have been touched by then are part of a
/// peak, wherever they are, but those outside `range` are searched for only as long as that is cheap.
fn report_touches_before_loss<H: Host>(range: Range<u64>) {
    if !H::thread().is_muted.get() {
        let range = if sparse::may_search_all() { 0..u64::MAX } else { range };
        sparse::for_each_touched(range, |pages| report::<H>(Change::Touched, pages));
    }
}

/// Call it when a test or the program ends, since what it has touched by then is what it leaks.
pub fn report_touches<H: Host>(_: &Thread) {
    if is_wanted::<H>() {
        sparse::for_each_touched(0..u64::MAX, |pages| report::<H>(Change::Touched, pages));
    }
}
