//! Counts of allocator calls.

use std::ops::{Sub, SubAssign};

/// What a measurement counted. The fields mean what they do in the `stats_alloc` crate.
///
/// A call that fails is counted too.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Stats {
    /// Calls to `alloc` and `alloc_zeroed`.
    pub allocations: usize,
    /// Calls to `dealloc`.
    pub deallocations: usize,
    /// Calls to `realloc`.
    pub reallocations: usize,
    /// Bytes asked for by allocations, and by reallocations that grow a block.
    pub bytes_allocated: usize,
    /// Bytes given back by deallocations, and by reallocations that shrink a block.
    pub bytes_deallocated: usize,
    /// The net change in size over all reallocations.
    pub bytes_reallocated: isize,
}

impl Stats {
    #[inline(always)]
    pub(crate) fn count_allocation(&mut self, size: usize) {
        self.allocations = self.allocations.wrapping_add(1);
        self.bytes_allocated = self.bytes_allocated.wrapping_add(size);
    }

    #[inline(always)]
    pub(crate) fn count_deallocation(&mut self, size: usize) {
        self.deallocations = self.deallocations.wrapping_add(1);
        self.bytes_deallocated = self.bytes_deallocated.wrapping_add(size);
    }

    #[inline(always)]
    pub(crate) fn count_reallocation(&mut self, size: usize, old_size: usize) {
        self.reallocations = self.reallocations.wrapping_add(1);
        self.bytes_allocated = self.bytes_allocated.wrapping_add(size.saturating_sub(old_size));
        self.bytes_deallocated = self.bytes_deallocated.wrapping_add(old_size.saturating_sub(size));
        self.bytes_reallocated = self.bytes_reallocated.wrapping_add(size.wrapping_sub(old_size) as isize);
    }
}

impl Sub for Stats {
    type Output = Self;

    fn sub(self, earlier: Self) -> Self {
        Self {
            allocations: self.allocations.wrapping_sub(earlier.allocations),
            deallocations: self.deallocations.wrapping_sub(earlier.deallocations),
            reallocations: self.reallocations.wrapping_sub(earlier.reallocations),
            bytes_allocated: self.bytes_allocated.wrapping_sub(earlier.bytes_allocated),
            bytes_deallocated: self.bytes_deallocated.wrapping_sub(earlier.bytes_deallocated),
            bytes_reallocated: self.bytes_reallocated.wrapping_sub(earlier.bytes_reallocated),
        }
    }
}

impl SubAssign for Stats {
    fn sub_assign(&mut self, earlier: Self) {
        *self = *self - earlier;
    }
}
