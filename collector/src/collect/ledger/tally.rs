//! One account's figures at one stack, within one nest of regions.

use super::regions::RegionPath;
use crate::collect::event::{Address, RawStack};
use crate::profile::{Chains, Counted, Growth, LIFETIME_BUCKETS, Patterns, Point, SHORT_BYTES, Site};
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

/// The order of the fields matters for speed. Most calls touch only the first two cache lines.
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
    /// The allocations that were made while the tally had no live block.
    lone: u64,
    /// The allocations of at most [`SHORT_BYTES`], or if there are none, those of the smallest size.
    small: Counted,
    temporary: u64,
    lifetimes: [u64; LIFETIME_BUCKETS],
    rare: Option<Box<Rare>>,
    pub regions: RegionPath,
}

const _: () = assert!(size_of::<Tally>() == 3 * 64);

/// A live block's address and identity.
pub type Whereabouts = (Address, (TallyId, u64));

/// The figures that most tallies do not have.
#[derive(Clone, Default)]
pub struct Rare {
    /// The frees of known blocks are counted in `lifetimes`.
    frees_of_unknown_blocks: u64,
    reallocations: u64,
    outlived: u64,
    /// The longest run of growing reallocations that reached the tally.
    growth: Option<Growth>,
    /// These three are about the blocks that the tally allocated, and that were then reallocated.
    pub chains: Chains,
    pub latest_moved: Option<Whereabouts>,
    /// How many of them were made while the one before was live.
    pub overlaps: u64,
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
            lone: 0,
            small: Counted::default(),
            prompt_frees: 0,
            temporary: 0,
            lifetimes: [0; LIFETIME_BUCKETS],
            rare: None,
            regions,
        }
    }

    #[inline(always)]
    pub fn rare(&mut self) -> &mut Rare {
        self.rare.get_or_insert_default()
    }

    #[inline(always)]
    fn count_size(&mut self, size: u64, added_bytes: u64) {
        #[cold]
        fn widen(bound: &mut u64, size: u64) {
            *bound = size;
        }
        if size < self.smallest {
            if self.smallest > SHORT_BYTES {
                self.small = Counted::default();
            }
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
        self.lone += u64::from(self.live_blocks == 0);
        let is_small = u64::from(size <= self.smallest.max(SHORT_BYTES));
        self.small.blocks += is_small;
        self.small.bytes = self.small.bytes.wrapping_add(is_small * size);
    }

    #[inline(always)]
    pub fn count_allocation_and_free(&mut self, size: u64) {
        self.count_allocation(size);
        self.prompt_frees += 1;
    }

    #[inline(always)]
    pub fn count_reallocation(&mut self, size: u64, old_size: u64, growth_steps: u32) {
        let rare = self.rare();
        rare.reallocations += 1;
        if size > old_size {
            rare.growth = rare.growth.max(Some(Growth { steps: growth_steps, to_bytes: size }));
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
        self.rare().frees_of_unknown_blocks += 1;
    }

    pub fn count_outlived(&mut self, bytes: u64) {
        let outlived = &mut self.rare().outlived;
        *outlived = outlived.saturating_add(bytes);
    }

    /// Sets the counts to the estimates of `--sample`, which are summed as fractions elsewhere.
    pub fn set_counts(&mut self, [allocations, reallocations, frees, bytes]: [u64; 4]) {
        (self.allocations, self.bytes) = (allocations, bytes);
        let rare = self.rare();
        (rare.reallocations, rare.frees_of_unknown_blocks) = (reallocations, frees);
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
        let Self { live_bytes: live, allocations, bytes, .. } = *self;
        let reallocations = self.rare.as_ref().map_or(0, |rare| rare.reallocations);
        Point { live, allocations, reallocations, bytes, replaced: 0 }
    }

    /// The site still lacks its stack, its leak and its region's repeats.
    pub fn into_site(mut self, peak_number: u64) -> Site {
        self.save_peak(peak_number);
        self.lifetimes[0] += self.prompt_frees;
        let rare = self.rare.map(|rare| *rare).unwrap_or_default();
        let has_short = self.smallest <= SHORT_BYTES;
        let patterns = Patterns {
            successors: self.lone.saturating_sub(1 + rare.overlaps),
            larger: if has_short || self.small.blocks == 0 {
                0
            } else {
                self.allocations.saturating_sub(self.small.blocks)
            },
            chains: rare.chains,
            ..Patterns::default()
        };
        let mut site = Site {
            allocations: self.allocations,
            reallocations: rare.reallocations,
            frees: self.lifetimes.iter().sum::<u64>() + rare.frees_of_unknown_blocks,
            bytes: self.bytes,
            peak: self.peak,
            temporary: self.temporary + self.prompt_frees,
            sizes: (self.smallest <= self.largest).then_some((self.smallest, self.largest)),
            lifetimes: self.lifetimes,
            growth: rare.growth,
            patterns: (patterns != Patterns::default()).then(|| Box::new(patterns)),
            outlived: rare.outlived,
            ..Site::default()
        };
        if has_short {
            site.set_short(self.small);
        }
        site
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
