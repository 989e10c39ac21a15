//! The frees of blocks from before an attach. Memory that the program had mapped for itself counts as such blocks.
//!
//! A recorder can give such a block's size, and not its site. A full cache would then seem to grow until it
//! has replaced every entry. So the freed bytes are taken off the sites that now hold blocks of the
//! same size, and then off those whose sizes vary around it. A site that frees its own blocks comes
//! before one that never has. The total is exact; its split between the sites is an estimate.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::account::Amount;
use super::blocks::Blocks;
use super::pieces::Pieces;
use super::tally::{Tally, TallyId};
use crate::collect::event::mapping::{Change, Mapping};
use crate::collect::event::{ProcessId, Release};
use crate::profile::{Point, Site};
use crate::support::procfs;

/// libc's `malloc` gives a block of this size or more a mapping of its own, and unmaps that unseen.
const LEAST_MAPPED_BLOCK_BYTES: u64 = 128 << 10;

/// Whether [`OlderBlocks::release`] has nothing to note, in a process that has no shared blocks.
#[inline(always)]
pub fn is_of_new_block(Release { block, .. }: Release, blocks: &Blocks) -> bool {
    block.size < LEAST_MAPPED_BLOCK_BYTES && blocks.live.get(block.address).is_some()
}

/// What one process has freed of its older blocks.
#[derive(Default)]
struct Freed {
    /// This includes the bytes by which a reallocation has shrunk a block.
    bytes: u64,
    /// The bytes of whole blocks, by the blocks' size.
    by_size: FxHashMap<u64, u64>,
    /// How many blocks it has freed whose size was rounded up, by that size.
    by_room: BTreeMap<u64, u64>,
    /// It has freed a block whose size is unknown.
    has_unsized: bool,
}

impl Freed {
    /// Like `by_size`, with the rounded blocks too. Each is taken to have had the size, of those that fit its room,
    /// in which the most bytes are held now.
    fn by_likely_size(&self, holdings: &[Holding]) -> FxHashMap<u64, u64> {
        let (mut held, mut by_size) = (BTreeMap::<u64, u64>::new(), self.by_size.clone());
        holdings.iter().for_each(|it| *held.entry(it.size).or_default() += it.bytes);
        for (&room, &count) in &self.by_room {
            // glibc's least block has 24 bytes, and no known allocator adds more than a quarter to a larger one.
            let fitting = held.range(room.saturating_sub(23.max(room / 4))..=room);
            let size = fitting.max_by_key(|&(_, bytes)| bytes).map_or(room, |(&size, _)| size);
            let sum = by_size.entry(size).or_default();
            *sum = sum.saturating_add(size.saturating_mul(count));
        }
        by_size
    }
}

#[derive(Default)]
pub struct OlderBlocks {
    freed: BTreeMap<ProcessId, Freed>,
    /// The attached process, and what it still has of its older mappings. Some of those are its allocator's.
    mapped: Option<(ProcessId, Pieces<()>)>,
}

/// One site's live blocks of one size.
struct Holding {
    tally: TallyId,
    size: u64,
    bytes: u64,
    /// How many of those bytes are taken to have replaced older blocks.
    replaced: u64,
    frees_its_own: bool,
    has_one_size: bool,
}

/// Shares out each key's `freed` bytes among the holdings with that key, in proportion to the bytes that
/// they have left. What they cannot take stays in `freed`.
fn spread(holdings: &mut [Holding], freed: &mut FxHashMap<u64, u64>, key: impl Fn(&Holding) -> Option<u64>) {
    for frees_its_own in [true, false] {
        let key = |it: &Holding| key(it).filter(|_| it.frees_its_own == frees_its_own);
        let mut open: FxHashMap<u64, u64> = FxHashMap::default();
        for holding in &*holdings {
            if let Some(key) = key(holding) {
                *open.entry(key).or_default() += holding.bytes - holding.replaced;
            }
        }
        for holding in &mut *holdings {
            let Some((key, bytes)) = key(holding).and_then(|key| Some((key, freed.get_mut(&key)?))) else {
                continue;
            };
            let (own, all) = (holding.bytes - holding.replaced, open.entry(key).or_default());
            let taken = share(own, *bytes, *all);
            (holding.replaced, *bytes, *all) = (holding.replaced + taken, *bytes - taken, *all - own);
        }
    }
}

/// `amount` times `part / whole`, and at most `amount`.
fn share(amount: u64, part: u64, whole: u64) -> u64 {
    (u128::from(amount) * u128::from(part.min(whole)) / u128::from(whole.max(1))) as u64
}

impl OlderBlocks {
    pub fn set_mappings(&mut self, process: ProcessId, ranges: Vec<Range<u64>>) {
        let (_, pieces) = self.mapped.insert((process, Pieces::default()));
        ranges.into_iter().for_each(|range| pieces.put(range, ()));
    }

    /// Forgets the older mappings in `range`, and returns how many bytes they had.
    fn take_mapped(&mut self, process: ProcessId, range: Range<u64>) -> u64 {
        let Some((_, pieces)) = self.mapped.as_mut().filter(|(own, _)| *own == process) else { return 0 };
        pieces.take(range).into_iter().map(|(range, ())| range.end - range.start).sum()
    }

    /// Call it for each change to a mapping. `is_own` says whether the program made it, and not its allocator.
    pub fn change_mapping(&mut self, process: ProcessId, mapping: Mapping, is_own: impl FnOnce() -> bool) {
        if matches!(mapping.change, Change::Opened | Change::Touched | Change::Discarded) {
            return;
        }
        let bytes = self.take_mapped(process, mapping.range());
        if bytes > 0 && matches!(mapping.change, Change::Unmapped | Change::Closed) && is_own() {
            let freed = self.freed.entry(process).or_default();
            for sum in [&mut freed.bytes, freed.by_size.entry(bytes).or_default()] {
                *sum = sum.saturating_add(bytes);
            }
        }
    }

    /// `blocks` are those of the process, from before it released this one.
    pub fn release(&mut self, process: ProcessId, blocks: &Blocks, release: Release) {
        let Release { block, new_size, is_rounded } = release;
        if block.size >= LEAST_MAPPED_BLOCK_BYTES {
            // Its addresses may be mapped again for another use, and it must not count a second time then.
            let (start, page) = (block.address.get(), procfs::page_bytes());
            let end = start.saturating_add(block.size).checked_next_multiple_of(page);
            self.take_mapped(process, start - start % page..end.unwrap_or(u64::MAX));
        }
        // A known block has an older part if it began as the reallocation of an unknown one.
        let known = blocks.live.get(block.address);
        let older_bytes = known
            .map_or(block.size, |known| blocks.shared.get(&known.identity()).map_or(0, |shared| shared.base));
        if known.is_none() && block.size == 0 {
            self.freed.entry(process).or_default().has_unsized = true;
        } else if older_bytes > 0 {
            let freed = self.freed.entry(process).or_default();
            freed.bytes = freed
                .bytes
                .saturating_add(block.size.min(older_bytes))
                .saturating_sub(new_size.min(older_bytes));
            if known.is_none() && new_size == 0 && is_rounded {
                *freed.by_room.entry(block.size).or_default() += 1;
            } else if known.is_none() && new_size == 0 {
                let sum = freed.by_size.entry(block.size).or_default();
                *sum = sum.saturating_add(block.size);
            }
        }
    }

    pub fn has_unsized(&self) -> bool {
        self.freed.values().any(|freed| freed.has_unsized)
    }

    pub fn freed(&self) -> BTreeMap<ProcessId, u64> {
        self.freed.iter().map(|(&process, freed)| (process, freed.bytes)).collect()
    }

    /// How much of each tally's live memory has taken the place of older blocks. `blocks` are by process.
    pub fn replaced(&self, blocks: &[Blocks], tallies: &[Tally]) -> FxHashMap<TallyId, Amount> {
        let mut replaced: FxHashMap<TallyId, Amount> = FxHashMap::default();
        for (process, freed) in &self.freed {
            let mut sums: BTreeMap<_, u64> = BTreeMap::new();
            let Some(own) = blocks.get(process.0 as usize) else { continue };
            for block in
                own.iter().copied().chain(own.mapped().map(|it| it.1)).filter(|block| block.bytes > 0)
            {
                *sums.entry((block.tally, block.bytes)).or_default() += block.bytes;
            }
            let holding = |((tally, size), bytes): ((TallyId, u64), u64)| {
                let site = tallies[tally.0 as usize].clone().into_site(0);
                let has_one_size = site.sizes.is_some_and(|(smallest, largest)| smallest == largest);
                Holding { tally, size, bytes, replaced: 0, frees_its_own: site.frees > 0, has_one_size }
            };
            let mut holdings = Vec::from_iter(sums.into_iter().map(holding));
            let mut left = freed.by_likely_size(&holdings);
            spread(&mut holdings, &mut left, |it| Some(it.size));

            let class = |size: u64| u64::from(size.max(1).ilog2());
            let mut by_class: FxHashMap<u64, u64> = FxHashMap::default();
            left.into_iter().for_each(|(size, bytes)| *by_class.entry(class(size)).or_default() += bytes);
            spread(&mut holdings, &mut by_class, |it| (!it.has_one_size).then(|| class(it.size)));
            for holding in holdings {
                let sum = replaced.entry(holding.tally).or_default();
                sum.bytes += holding.replaced;
                sum.blocks += holding.replaced / holding.size;
            }
        }
        replaced
    }
}

/// Fills in how much each site had replaced at each time of a history. `freed` gives each time with the
/// older bytes freed by then, which the sites together cannot exceed.
///
/// Returns the freed bytes that no site had replaced, as the `live` of a series.
pub fn replaced_over_time(sites: &mut [Site], freed: &[(u64, u64)]) -> Vec<(u64, Point)> {
    let mut netted: Vec<_> =
        sites.iter_mut().filter_map(|site| site.series.as_deref_mut()).filter(|it| it.replaced > 0).collect();
    let (mut points, mut rest) = (vec![Vec::new(); netted.len()], Vec::new());
    for &(time, mut bytes) in freed {
        let mut all: u64 = netted.iter().map(|series| series.at(time).live.min(series.replaced)).sum();
        for (series, points) in netted.iter().zip(&mut points) {
            let (point, own) = (series.at(time), series.at(time).live.min(series.replaced));
            let taken = share(own, bytes, all);
            (bytes, all) = (bytes - taken, all - own);
            points.push((time, Point { replaced: taken, ..point }));
        }
        rest.push((time, Point { live: bytes, ..Point::default() }));
    }
    netted.iter_mut().zip(points).for_each(|(series, points)| series.points = points);
    rest.dedup_by_key(|&mut (_, point)| point);
    rest
}
