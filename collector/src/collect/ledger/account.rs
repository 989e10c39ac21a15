//! One account's live total, its peak and its timeline.
//!
//! Copying every stack's live bytes at each new peak would cost too much. Instead peaks are
//! numbered, and a stack saves its figure just before it first changes after the latest one.

use super::regions::RegionPath;
use crate::collect::event::RawStack;
use crate::profile::{Growth, Site, Timeline};

/// A timeline has at most this many points. When it is full, neighbours are joined.
const MAX_POINTS: usize = 128;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AccountId(pub u32);

/// An account's figures at one stack within one nest of regions.
#[derive(Debug)]
pub struct Tally {
    pub stack: RawStack,
    /// Its stack is not filled in.
    pub site: Site,
    /// Indexes of the names of the regions around it, outermost first.
    pub region_names: Vec<u32>,
    /// Some call came without a pointer and size.
    pub lacks_sizes: bool,
    pub(super) account: AccountId,
    pub(super) regions: RegionPath,
    live_bytes: u64,
    live_blocks: u64,
    /// The number of the peak that `site.peak` belongs to.
    peak_number: u64,
}

impl Tally {
    pub(super) fn new(account: AccountId, stack: RawStack, regions: RegionPath) -> Self {
        let (site, region_names) = (Site::default(), Vec::new());
        Self {
            stack,
            site,
            region_names,
            lacks_sizes: false,
            account,
            regions,
            live_bytes: 0,
            live_blocks: 0,
            peak_number: 0,
        }
    }

    #[inline]
    fn count_size(&mut self, size: u64, added_bytes: u64) {
        let (smallest, largest) = self.site.sizes.unwrap_or((size, size));
        self.site.sizes = Some((smallest.min(size), largest.max(size)));
        self.site.bytes = self.site.bytes.saturating_add(added_bytes);
    }

    #[inline]
    pub(super) fn count_allocation(&mut self, size: u64) {
        self.site.allocations += 1;
        self.count_size(size, size);
    }

    pub(super) fn count_reallocation(&mut self, size: u64, old_size: u64, growth: Option<Growth>) {
        self.site.reallocations += 1;
        self.site.growth = self.site.growth.max(growth);
        self.count_size(size, size.saturating_sub(old_size));
    }

    #[inline]
    fn save_peak(&mut self, peak_number: u64) {
        if self.peak_number != peak_number {
            (self.site.peak, self.peak_number) = (self.live_bytes, peak_number);
        }
    }
}

/// An account's final figures.
#[derive(Debug, Default)]
pub struct Statement {
    pub tallies: Vec<Tally>,
    pub timeline: Timeline,
}

#[derive(Default)]
pub struct Account {
    pub tallies: Vec<u32>,
    live_bytes: u64,
    peak_bytes: u64,
    peak_number: u64,
    is_closed: bool,
    /// `step` is 0 until the first point.
    timeline: Timeline,
    highest_in_step: u64,
}

impl Account {
    #[inline]
    pub fn add(&mut self, tally: &mut Tally, size: u64) {
        tally.save_peak(self.peak_number);
        tally.live_bytes = tally.live_bytes.saturating_add(size);
        tally.live_blocks += 1;
        self.live_bytes = self.live_bytes.saturating_add(size);
        if self.live_bytes > self.peak_bytes {
            self.peak_bytes = self.live_bytes;
            self.peak_number += 1;
            self.timeline.peak_at = self.timeline.operations + 1;
        }
    }

    #[inline]
    pub fn subtract(&mut self, tally: &mut Tally, size: u64) {
        tally.save_peak(self.peak_number);
        tally.live_bytes = tally.live_bytes.saturating_sub(size);
        tally.live_blocks -= 1;
        self.live_bytes = self.live_bytes.saturating_sub(size);
    }

    /// Counts one operation, once its bytes are booked, and returns its number.
    #[inline]
    pub fn tick(&mut self) -> u64 {
        self.timeline.operations += 1;
        self.highest_in_step = self.highest_in_step.max(self.live_bytes);
        // The step is a power of two.
        if self.timeline.operations & self.timeline.step.saturating_sub(1) == 0 {
            self.add_point();
        }
        self.timeline.operations
    }

    #[cold]
    fn add_point(&mut self) {
        let Timeline { step, live_bytes: points, .. } = &mut self.timeline;
        *step = (*step).max(1);
        points.push(std::mem::take(&mut self.highest_in_step));
        if points.len() == MAX_POINTS {
            *points = points.as_chunks().0.iter().map(|&[first, second]| u64::max(first, second)).collect();
            *step *= 2;
        }
    }

    pub fn close(&mut self, tallies: &mut [Tally]) {
        if !std::mem::replace(&mut self.is_closed, true) {
            for &id in &self.tallies {
                let tally = &mut tallies[id as usize];
                (tally.site.leaked, tally.site.leaked_blocks) = (tally.live_bytes, tally.live_blocks);
            }
        }
    }

    pub fn into_statement(mut self, tallies: &mut [Tally]) -> Statement {
        self.close(tallies);
        if !self.timeline.operations.is_multiple_of(self.timeline.step.max(1)) {
            self.timeline.live_bytes.push(self.highest_in_step);
        }
        let take = |&id: &u32| {
            let blank = Tally::new(AccountId::default(), RawStack::NONE, RegionPath::NONE);
            let mut tally = std::mem::replace(&mut tallies[id as usize], blank);
            tally.save_peak(self.peak_number);
            tally
        };
        Statement { tallies: self.tallies.iter().map(take).collect(), timeline: self.timeline }
    }
}
