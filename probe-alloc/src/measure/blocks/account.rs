//! The figures of one measurement, in all and by call stack.

use std::num::NonZeroU64;

use super::map::Map;
use crate::Stats;
use crate::hook::CallStack;

/// How many of a stack's innermost frames are kept.
const SITE_FRAMES: usize = 64;
/// Further stacks are counted in the totals only.
const MAX_SITES: usize = 1 << 16;

/// Ids are never reused, so a claim that outlives its account harms no other.
pub type AccountId = u64;

/// The id of a site's stack.
pub type SiteKey = NonZeroU64;

/// What one call stack allocated or freed.
#[derive(Clone, Copy)]
pub struct Site {
    /// Return addresses, innermost first, padded with zeros.
    pub frames: [usize; SITE_FRAMES],
    pub calls: usize,
    pub frees: usize,
    pub bytes: usize,
    pub live_bytes: usize,
    pub bytes_at_peak: usize,
    /// The account's peak when `bytes_at_peak` was set. If the account has had a higher peak since, the site
    /// has not changed in between, so its `live_bytes` are its bytes at that peak. A new peak thus costs
    /// nothing here.
    known_peak: usize,
}

#[derive(Clone, Copy, Default)]
pub struct Totals {
    pub stats: Stats,
    pub live_bytes: usize,
    pub peak_bytes: usize,
    /// A block could not be remembered, so its free will be missed.
    pub has_lost_blocks: bool,
    /// How many of the account's live blocks may be an async runtime's tasks.
    pub tasks: usize,
}

pub struct Account {
    pub totals: Totals,
    /// How many claims it has on blocks.
    pub claims: usize,
    sites: Map<Site>,
}

impl Site {
    fn update_for_peak(&mut self, peak_bytes: usize) {
        if self.known_peak != peak_bytes {
            (self.known_peak, self.bytes_at_peak) = (peak_bytes, self.live_bytes);
        }
    }
}

impl Account {
    pub fn new() -> Self {
        Self { totals: Totals::default(), claims: 0, sites: Map::new() }
    }

    /// Notes a call that asked for `bytes` more. Returns its site's key, if it has one.
    pub fn note_call(&mut self, stack: Option<CallStack>, bytes: usize) -> Option<SiteKey> {
        let stack = stack?;
        let site = self.site(stack)?;
        site.calls = site.calls.saturating_add(1);
        site.bytes = site.bytes.saturating_add(bytes);
        Some(stack.id)
    }

    pub fn note_free(&mut self, stack: Option<CallStack>) {
        if let Some(site) = stack.and_then(|stack| self.site(stack)) {
            site.frees += 1;
        }
    }

    fn site(&mut self, CallStack { id, addresses }: CallStack) -> Option<&mut Site> {
        if self.sites.get(id.get()).is_none() {
            let mut frames = [0; SITE_FRAMES];
            for (frame, &address) in frames.iter_mut().zip(addresses.iter().rev()) {
                *frame = address as usize;
            }
            let site =
                Site { frames, calls: 0, frees: 0, bytes: 0, live_bytes: 0, bytes_at_peak: 0, known_peak: 0 };
            (self.sites.len() < MAX_SITES && self.sites.insert(id.get(), site)).then_some(())?;
        }
        self.sites.get(id.get())
    }

    /// Changes a site's share of one block from `before` bytes to `after`.
    pub fn resize(&mut self, site: Option<SiteKey>, before: usize, after: usize) {
        let totals = &mut self.totals;
        if let Some(site) = site.and_then(|site| self.sites.get(site.get())) {
            site.update_for_peak(totals.peak_bytes);
            site.live_bytes = site.live_bytes.wrapping_sub(before).wrapping_add(after);
        }
        totals.live_bytes = totals.live_bytes.wrapping_sub(before).wrapping_add(after);
        totals.peak_bytes = totals.peak_bytes.max(totals.live_bytes);
    }

    pub fn site_count(&self) -> usize {
        self.sites.len()
    }

    pub fn sites(&self) -> impl Iterator<Item = Site> {
        self.sites.values().copied().map(|mut site| {
            site.update_for_peak(self.totals.peak_bytes);
            site
        })
    }
}
