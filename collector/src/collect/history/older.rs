//! The frees of blocks from before an attach.
//!
//! A probe gives such a block's size, and not its site. A full cache would then seem to grow until it
//! has replaced every entry. So the freed bytes are taken off the sites that now hold blocks of the
//! same size, and then off those whose sizes vary around it. A site that frees its own blocks comes
//! before one that never has. The total is exact; its split between the sites is an estimate.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::collect::event::{ProcessId, Release};
use crate::collect::ledger::{Ledger, TallyId};
use crate::profile::{Note, Point, Site};
use crate::support::text::counted;

#[derive(Default)]
struct Freed {
    /// Shrinking included.
    bytes: u64,
    /// The bytes of whole blocks, by their size.
    by_size: FxHashMap<u64, u64>,
}

#[derive(Default)]
pub struct Older(BTreeMap<ProcessId, Freed>);

/// One site's live blocks of one size.
struct Holding {
    tally: TallyId,
    size: u64,
    bytes: u64,
    replaced: u64,
    frees_its_own: bool,
    has_one_size: bool,
}

/// Spreads each key's `freed` bytes over the holdings with that key, and leaves the rest.
fn spread(holdings: &mut [Holding], freed: &mut FxHashMap<u64, u64>, key: impl Fn(&Holding) -> Option<u64>) {
    for frees_its_own in [true, false] {
        let key = |it: &Holding| key(it).filter(|_| it.frees_its_own == frees_its_own);
        let mut open: FxHashMap<u64, u64> = FxHashMap::default();
        for holding in &*holdings {
            key(holding)
                .into_iter()
                .for_each(|key| *open.entry(key).or_default() += holding.bytes - holding.replaced);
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

/// `amount`, times `part / whole` if that is below 1.
fn share(amount: u64, part: u64, whole: u64) -> u64 {
    (u128::from(amount) * u128::from(part.min(whole)) / u128::from(whole.max(1))) as u64
}

impl Older {
    /// `older` of the block's bytes were there before the attach.
    pub fn take(
        &mut self,
        process: ProcessId,
        Release { block, new_size }: Release,
        (older, is_unknown): (u64, bool),
    ) {
        if older > 0 {
            let freed = self.0.entry(process).or_default();
            freed.bytes =
                freed.bytes.saturating_add(block.size.min(older)).saturating_sub(new_size.min(older));
            if is_unknown && new_size == 0 {
                let sum = freed.by_size.entry(block.size).or_default();
                *sum = sum.saturating_add(block.size);
            }
        }
    }

    pub fn freed(&self) -> BTreeMap<ProcessId, u64> {
        self.0.iter().map(|(&process, freed)| (process, freed.bytes)).collect()
    }

    pub fn note(&self, process: ProcessId) -> Option<Note> {
        let bytes =
            counted(self.0.get(&process).map(|freed| freed.bytes).filter(|&bytes| bytes > 0)?, "byte");
        Some(Note::remark(format!(
            "It freed {bytes} from before the attach. Where a site has made blocks of those sizes since, its leaked bytes and growth are net of them."
        )))
    }

    /// The bytes and blocks that each tally has put in the place of older ones.
    pub fn replaced(&self, ledger: &Ledger) -> FxHashMap<TallyId, (u64, u64)> {
        let mut replaced: FxHashMap<TallyId, (u64, u64)> = FxHashMap::default();
        for (&process, freed) in &self.0 {
            let mut sums: BTreeMap<_, u64> = BTreeMap::new();
            for block in ledger.held_by(process).filter(|block| block.bytes > 0) {
                *sums.entry((block.tally, block.bytes)).or_default() += block.bytes;
            }
            let holding = |((tally, size), bytes)| {
                let site = ledger.site(tally);
                let has_one_size = site.sizes.is_some_and(|(smallest, largest)| smallest == largest);
                Holding { tally, size, bytes, replaced: 0, frees_its_own: site.frees > 0, has_one_size }
            };
            let (mut holdings, mut left): (Vec<_>, _) =
                (sums.into_iter().map(holding).collect(), freed.by_size.clone());
            spread(&mut holdings, &mut left, |it| Some(it.size));

            let class = |size: u64| u64::from(size.max(1).ilog2());
            let mut by_class: FxHashMap<u64, u64> = FxHashMap::default();
            left.into_iter().for_each(|(size, bytes)| *by_class.entry(class(size)).or_default() += bytes);
            spread(&mut holdings, &mut by_class, |it| (!it.has_one_size).then(|| class(it.size)));
            for holding in holdings {
                let sum = replaced.entry(holding.tally).or_default();
                *sum = (sum.0 + holding.replaced, sum.1 + holding.replaced / holding.size);
            }
        }
        replaced
    }
}

/// Says what the sites had replaced at each time, which is never more than was `freed` by then.
/// Returns the rest of that, as `live`.
pub fn net(sites: &mut [Site], freed: &[(u64, u64)]) -> Vec<(u64, Point)> {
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
