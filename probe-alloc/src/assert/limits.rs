//! The assertions of a `Report`.

use std::fmt;

use super::numbers::count;
use super::sites::{self, Figure};
use crate::Report;
use crate::measure::Untracked;

impl Report {
    /// Panics if anything was allocated or reallocated. Frees are allowed: see [`Self::assert_no_frees`].
    ///
    /// ```should_panic
    /// # #[global_allocator]
    /// # static GLOBAL: probe_alloc::LockedAllocator<std::alloc::System> = probe_alloc::LockedAllocator::system();
    /// let (_text, report) = probe_alloc::measure(|| 42.to_string());
    /// report.assert_no_allocations();
    /// ```
    #[track_caller]
    pub fn assert_no_allocations(&self) -> &Self {
        self.check(Figure::Calls, 0)
    }

    /// Panics if anything was freed, also a block from before the measurement.
    ///
    /// A free can take a lock or make a system call, as an allocation can. Real-time code needs both
    /// this and [`Self::assert_no_allocations`], which covers reallocations.
    ///
    /// ```should_panic
    /// # #[global_allocator]
    /// # static GLOBAL: probe_alloc::LockedAllocator<std::alloc::System> = probe_alloc::LockedAllocator::system();
    /// let message = std::hint::black_box(vec![0_u8; 64]);
    /// let ((), report) = probe_alloc::measure(|| drop(message));
    /// report.assert_no_allocations().assert_no_frees();
    /// ```
    #[track_caller]
    pub fn assert_no_frees(&self) -> &Self {
        self.check(Figure::Frees, 0)
    }

    /// Panics if there were more than `limit` allocations and reallocations.
    #[track_caller]
    pub fn assert_calls_at_most(&self, limit: usize) -> &Self {
        self.check(Figure::Calls, limit)
    }

    /// Panics if [`Self::bytes_allocated`] is more than `limit`.
    #[track_caller]
    pub fn assert_bytes_at_most(&self, limit: usize) -> &Self {
        self.check(Figure::Bytes, limit)
    }

    /// Panics if [`Self::peak_bytes`] is more than `limit`.
    #[track_caller]
    pub fn assert_peak_at_most(&self, limit: usize) -> &Self {
        self.check(Figure::Peak, limit)
    }

    /// Panics if [`Self::retained_bytes`] is more than `limit`.
    #[track_caller]
    pub fn assert_retained_at_most(&self, limit: usize) -> &Self {
        self.check(Figure::Retained, limit)
    }

    /// Panics if anything that was allocated is still live, even in a static or the returned value.
    ///
    /// To allow for caches that fill once, use [`assert_no_growth`](crate::assert_no_growth).
    #[track_caller]
    pub fn assert_no_leaks(&self) -> &Self {
        self.check(Figure::Retained, 0)
    }

    #[track_caller]
    fn check(&self, figure: Figure, limit: usize) -> &Self {
        if figure.of_report(self) > limit {
            super::fail(|| self.excess(figure, limit));
        }
        self
    }

    fn excess(&self, figure: Figure, limit: usize) -> String {
        let (noun, what) = match figure {
            Figure::Calls => ("call", "to allocate or reallocate"),
            Figure::Bytes => ("byte", "allocated"),
            Figure::Peak => ("byte", "live at the peak"),
            Figure::Retained => ("byte", "retained"),
            Figure::Frees => ("block", "freed"),
        };
        let found = count(figure.of_report(self), noun);
        let limit = if limit == 0 { "none".to_owned() } else { format!("at most {}", count(limit, noun)) };
        let sites = sites::describe(figure, None, self, |amount| count(amount, noun));
        format!("{found} {what}, expected {limit}\n  {self}\n{sites}")
    }
}

/// All the figures, on one line.
impl fmt::Display for Report {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let text = Untracked::new(|| {
            format!(
                "{}, {}, {}; {} allocated, {} at the peak, {} retained",
                count(self.allocations, "allocation"),
                count(self.reallocations, "reallocation"),
                count(self.deallocations, "deallocation"),
                count(self.bytes_allocated, "byte"),
                count(self.peak_bytes, "byte"),
                count(self.retained_bytes, "byte"),
            )
        });
        formatter.write_str(&text)
    }
}
