//! Finding where a block was made that now has to grow, because less is reserved for it.
//!
//! A profile does not link a reallocation to the line that first allocated the block. But a reallocated block
//! moves to the reallocating stack, so the first line is left with blocks that it neither freed nor leaked.

use super::HEAD;
use super::align::{Line, Pair};
use crate::profile::{Metric, Site};
use crate::report::select::View;

/// How many of a line's blocks ended their life there.
fn kept(site: &Site) -> u64 {
    site.frees.saturating_add(site.leaked_blocks)
}

fn figures<'p>(pair: &'p Pair) -> [Option<&'p Site>; 2] {
    pair.each_ref().map(|line| line.as_ref().map(|line| &line.figures))
}

/// Whether the line makes as many calls as before for fewer bytes, and other lines reallocate some of its
/// blocks.
fn reserves_less(pair: &Pair) -> bool {
    let [Some(old), Some(new)] = figures(pair) else { return false };
    let calls = Metric::Calls.of(new);
    calls == Metric::Calls.of(old) && new.bytes < old.bytes && kept(new) < calls
}

/// Whether the line makes more reallocations than before, of blocks that another line allocated.
fn grows_more(pair: &Pair) -> bool {
    let [old, Some(new)] = figures(pair) else { return false };
    let (allocations, reallocations) = old.map_or((0, 0), |old| (old.allocations, old.reallocations));
    let has_foreign_blocks = new.allocations == 0 || kept(new) > new.allocations;
    new.allocations == allocations && new.reallocations > reallocations && has_foreign_blocks
}

/// How many outer frames the two lines' heaviest stacks share.
fn shared_frames(a: &Line, b: &Line, view: &View) -> usize {
    let heaviest = |line: &Line| line.charges.iter().max_by_key(|it| it.site.bytes).map(|it| it.site.stack);
    let [a, b] = [a, b].map(|line| view.frame_ids(heaviest(line).unwrap_or_default()));
    a.iter().zip(&b).take_while(|(a, b)| a == b).count()
}

/// For each pair that reallocates another line's blocks, the index of the pair that allocated them. That is
/// the candidate whose stack shares the most frames with it, and `None` if several tie.
pub fn makers(pairs: &[&Pair], view: &View) -> Vec<Option<usize>> {
    let candidates: Vec<usize> = (0..pairs.len()).filter(|&at| reserves_less(pairs[at])).collect();
    let maker = |pair: &&Pair| {
        let grower = pair[HEAD].as_ref().filter(|_| grows_more(pair))?;
        let closeness = |at: usize| pairs[at][HEAD].as_ref().map(|maker| shared_frames(maker, grower, view));
        let best = candidates.iter().map(|&at| closeness(at)).max()?;
        let mut closest = candidates.iter().copied().filter(|&at| closeness(at) == best);
        closest.next().filter(|_| closest.next().is_none())
    };
    pairs.iter().map(maker).collect()
}
