//! What `measure` found. Its assertions are in `assert::limits`.

use std::fmt;

use super::blocks::{Site, Totals};
use super::untracked::Untracked;
use crate::Stats;

/// What [`measure`](crate::measure()) found: the fields of [`Stats`], and how much was live.
///
/// The assertions can be chained. One that fails prints the figures and the call sites that
/// contributed most, as they were recorded: nothing is run again.
#[derive(Clone)]
#[non_exhaustive]
pub struct Report {
    /// See [`Stats::allocations`].
    pub allocations: usize,
    /// See [`Stats::deallocations`].
    pub deallocations: usize,
    /// See [`Stats::reallocations`].
    pub reallocations: usize,
    /// See [`Stats::bytes_allocated`].
    pub bytes_allocated: usize,
    /// See [`Stats::bytes_deallocated`].
    pub bytes_deallocated: usize,
    /// See [`Stats::bytes_reallocated`].
    pub bytes_reallocated: isize,
    /// The most bytes that were live at once, of those that the measurement allocated.
    ///
    /// Freeing an older block does not lower it. Growing one adds the growth.
    pub peak_bytes: usize,
    /// The bytes that the measurement allocated and that no thread had freed when it ended.
    ///
    /// Older blocks count as for [`Self::peak_bytes`], so freeing one cannot hide a leak.
    pub retained_bytes: usize,
    pub(crate) sites: Untracked<Vec<Site>>,
}

impl Report {
    pub(super) fn new(
        Totals { stats, peak_bytes, live_bytes, .. }: Totals,
        sites: Untracked<Vec<Site>>,
    ) -> Self {
        Self {
            allocations: stats.allocations,
            deallocations: stats.deallocations,
            reallocations: stats.reallocations,
            bytes_allocated: stats.bytes_allocated,
            bytes_deallocated: stats.bytes_deallocated,
            bytes_reallocated: stats.bytes_reallocated,
            peak_bytes,
            retained_bytes: live_bytes,
            sites,
        }
    }

    /// Allocations plus reallocations: the `calls` of `alloc-flame`.
    pub fn calls(&self) -> usize {
        self.allocations.saturating_add(self.reallocations)
    }

    /// The counts alone, as [`memory_measured`](crate::memory_measured) gives them.
    pub fn stats(&self) -> Stats {
        Stats {
            allocations: self.allocations,
            deallocations: self.deallocations,
            reallocations: self.reallocations,
            bytes_allocated: self.bytes_allocated,
            bytes_deallocated: self.bytes_deallocated,
            bytes_reallocated: self.bytes_reallocated,
        }
    }
}

impl fmt::Debug for Report {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter
            .debug_struct("Report")
            .field("stats", &self.stats())
            .field("peak_bytes", &self.peak_bytes)
            .field("retained_bytes", &self.retained_bytes)
            .finish_non_exhaustive()
    }
}
