//! One account's figures at one stack, within one nest of regions.

use super::regions::RegionPath;
use crate::collect::event::RawStack;
use crate::profile::{Growth, LIFETIME_BUCKETS, Point, Site};
use crate::support::arch::rarely;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AccountId(pub u32);

impl AccountId {
    /// The account of all that no entry shows: libtest's own work, and untracked calls.
    pub const NOBODY: Self = Self(0);
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TallyId(pub u32);

/// The item at `index`. If the list is too short, it is first filled up with defaults.
#[inline(always)]
pub fn grow_to<T: Default>(items: &mut Vec<T>, index: u32) -> &mut T {
    #[cold]
    fn grow<T: Default>(items: &mut Vec<T>, index: u32) -> &mut T {
        items.resize_with(index as usize + 1, T::default);
        &mut items[index as usize]
    }
    if (index as usize) < items.len() { &mut items[index as usize] } else { grow(items, index) }
}

/// A lifetime's bucket is its number of decimal digits, up to the last bucket. These comparisons run in
/// parallel, which makes them quicker than `ilog10` or a table.
#[inline(always)]
fn lifetime_bucket(lifetime: u64) -> usize {
    (0..LIFETIME_BUCKETS as u32 - 1).map(|power| usize::from(lifetime >= 10_u64.pow(power))).sum()
}

/// The order of the fields matters for speed. An allocation that is freed at once touches only the first
/// cache line, and the other usual calls only the first two.
#[derive(Clone)]
#[repr(C, align(64))]
pub struct Tally {
    pub account: AccountId,
    pub stack: RawStack,
    allocations: u64,
    bytes: u64,
    smallest: u64,
    largest: u64,
    /// Blocks that were freed as the very next event. They are not in `temporary` and `lifetimes`.
    prompt_frees: u64,
    pub live_bytes: u64,
    pub live_blocks: u64,
    /// The number of the account's peak that `peak` belongs to.
    peak_number: u64,
    peak: u64,
    temporary: u64,
    lifetimes: [u64; LIFETIME_BUCKETS],
    /// The frees of known blocks are counted in `lifetimes`.
    frees_of_unknown_blocks: u64,
    reallocations: u64,
    pub outlived: u64,
    /// The longest run of growing reallocations, as a [`Growth`].
    grown_to: u64,
    growth_steps: u32,
    pub regions: RegionPath,
}

impl Tally {
    pub fn new(account: AccountId, stack: RawStack, regions: RegionPath) -> Self {
        Self {
            account,
            stack,
            live_bytes: 0,
            live_blocks: 0,
            peak_number: 0,
            peak: 0,
            allocations: 0,
            bytes: 0,
            smallest: u64::MAX,
            largest: 0,
            frees_of_unknown_blocks: 0,
            prompt_frees: 0,
            temporary: 0,
            lifetimes: [0; LIFETIME_BUCKETS],
            reallocations: 0,
            outlived: 0,
            grown_to: 0,
            growth_steps: 0,
            regions,
        }
    }

    #[inline(always)]
    fn count_size(&mut self, size: u64, added_bytes: u64) {
        #[cold]
        fn widen(bound: &mut u64, size: u64) {
            *bound = size;
        }
        if size < self.smallest {
            widen(&mut self.smallest, size);
        }
        if size > self.largest {
            widen(&mut self.largest, size);
        }
        let has_overflowed;
        (self.bytes, has_overflowed) = self.bytes.overflowing_add(added_bytes);
        if has_overflowed {
            widen(&mut self.bytes, u64::MAX);
        }
    }

    #[inline(always)]
    pub fn count_allocation(&mut self, size: u64) {
        self.allocations += 1;
        self.count_size(size, size);
    }

    #[inline(always)]
    pub fn count_allocation_and_free(&mut self, size: u64) {
        self.count_allocation(size);
        self.prompt_frees += 1;
    }

    pub fn count_reallocation(&mut self, size: u64, old_size: u64, growth_steps: u32) {
        self.reallocations += 1;
        if size > old_size {
            (self.growth_steps, self.grown_to) = (self.growth_steps, self.grown_to).max((growth_steps, size));
        }
        self.count_size(size, size.saturating_sub(old_size));
    }

    pub fn count_mapped(&mut self, bytes: u64) {
        self.bytes = self.bytes.saturating_add(bytes);
    }

    /// `lifetime` is the number of its account's operations since the block was made.
    #[inline(always)]
    pub fn count_free(&mut self, lifetime: u64, is_temporary: bool) {
        self.lifetimes[lifetime_bucket(lifetime)] += 1;
        if is_temporary {
            rarely();
            self.temporary += 1;
        }
    }

    pub fn count_free_of_unknown_block(&mut self) {
        self.frees_of_unknown_blocks += 1;
    }

    /// Sets the counts to the estimates of `--sample`, which are summed as fractions elsewhere.
    pub fn set_counts(&mut self, [allocations, reallocations, frees, bytes]: [u64; 4]) {
        (self.allocations, self.reallocations, self.bytes) = (allocations, reallocations, bytes);
        self.frees_of_unknown_blocks = frees;
    }

    /// Call it before the live bytes change. Copying every tally's at each new peak would cost too
    /// much, so a tally saves its figure just before it first changes after the latest one.
    #[inline(always)]
    pub fn save_peak(&mut self, peak_number: u64) {
        if self.peak_number != peak_number {
            (self.peak, self.peak_number) = (self.live_bytes, peak_number);
        }
    }

    pub fn point(&self) -> Point {
        let Self { live_bytes: live, allocations, reallocations, bytes, .. } = *self;
        Point { live, allocations, reallocations, bytes, replaced: 0 }
    }

    /// The site still lacks its stack, its leak and its region's repeats.
    pub fn into_site(mut self, peak_number: u64) -> Site {
        self.save_peak(peak_number);
        self.lifetimes[0] += self.prompt_frees;
        Site {
            allocations: self.allocations,
            reallocations: self.reallocations,
            frees: self.lifetimes.iter().sum::<u64>() + self.frees_of_unknown_blocks,
            bytes: self.bytes,
            peak: self.peak,
            temporary: self.temporary + self.prompt_frees,
            sizes: (self.smallest <= self.largest).then_some((self.smallest, self.largest)),
            lifetimes: self.lifetimes,
            growth: (self.growth_steps > 0)
                .then_some(Growth { steps: self.growth_steps, to_bytes: self.grown_to }),
            outlived: self.outlived,
            ..Site::default()
        }
    }
}

#[test]
fn a_lifetimes_bucket_is_its_number_of_digits() {
    let near_powers =
        (0..19).flat_map(|power| [10_u64.pow(power), 1 << (2 * power)]).flat_map(|n| [n - 1, n, n + 1]);
    for lifetime in near_powers.chain(0..2000) {
        let digits = if lifetime == 0 { 0 } else { lifetime.to_string().len() };
        assert_eq!(lifetime_bucket(lifetime), digits.min(LIFETIME_BUCKETS - 1), "{lifetime}");
    }
}
