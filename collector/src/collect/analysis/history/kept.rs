//! Charges the freed memory that the allocator keeps to the sites whose blocks it was.
//!
//! The ledger forgets a block as it is freed, so this is an estimate. When the allocator keeps more than at the
//! moment before, the rise goes to the sites that have freed blocks since. No site gets more than it has freed,
//! or more than it can have left in each of the allocator's heaps. When the allocator keeps less, all shares fall.

use super::residence::Residence;
use crate::collect::event::footprint::NOISE_BYTES;
use crate::profile::{Outside, Point, Series, Site};

/// glibc gives a larger block a mapping of its own, whatever was freed before, and unmaps that at the free.
const LARGEST_KEPT_BLOCK: u64 = 32 << 20;
/// A site that never held this much is left out, which is nearly every site of a large program.
const LEAST_HELD_BYTES: u64 = 64 << 10;

struct Suspect<'a> {
    series: &'a mut Series,
    /// The most that it is known to have held at one time.
    most_held: u64,
    charged: u64,
}

fn freed(point: Point) -> u64 {
    point.bytes.saturating_sub(point.live)
}

/// `amount` times `part / whole`, and at most `amount`.
pub fn share(amount: u64, part: u64, whole: u64) -> u64 {
    (u128::from(amount) * u128::from(part.min(whole)) / u128::from(whole.max(1))) as u64
}

fn suspect(site: &mut Site) -> Option<Suspect<'_>> {
    let (_, largest) = site.sizes.filter(|&(smallest, _)| smallest <= LARGEST_KEPT_BLOCK)?;
    let series = site.series.as_deref_mut()?;
    let most_held = series.points.iter().map(|(_, point)| point.live).fold(largest.max(site.peak), u64::max);
    (most_held >= LEAST_HELD_BYTES).then_some(Suspect { series, most_held, charged: 0 })
}

/// `sites` are those of one process, and `moments` has each time with that process's memory.
pub fn charge<'a>(sites: impl Iterator<Item = &'a mut Site>, moments: &[(u64, Option<Residence>)]) {
    if moments.iter().all(|(_, residence)| residence.is_none_or(|it| it.freed_bytes < NOISE_BYTES)) {
        return;
    }
    let mut suspects: Vec<Suspect> = sites.filter_map(suspect).collect();
    for (&(before, _), &(time, residence)) in moments.iter().zip(moments.iter().skip(1)) {
        if residence.is_some_and(|it| it.resident.kept.is_none()) {
            // The process could not be surveyed at this moment, so the shares stay as they were.
            continue;
        }
        let (kept, heaps) = residence.map_or((0, 0), |it| (it.freed_bytes, it.heaps));
        let charged: u64 = suspects.iter().map(|it| it.charged).sum();
        let room = |it: &Suspect| {
            let (earlier, now) = (it.series.at(before), it.series.at(time));
            let can_have_left = it.most_held.saturating_mul(heaps).saturating_sub(now.live).min(freed(now));
            can_have_left.saturating_sub(it.charged).min(freed(now).saturating_sub(freed(earlier)))
        };
        let all_room = suspects.iter().map(room).fold(0, u64::saturating_add);
        for suspect in &mut suspects {
            let now = match kept.checked_sub(charged) {
                Some(rise) => suspect.charged + share(room(suspect), rise, all_room),
                None => share(suspect.charged, kept, charged),
            };
            if std::mem::replace(&mut suspect.charged, now) != now {
                suspect.series.outside.push((time, Outside { kept: now, ..Outside::default() }));
            }
        }
    }
}
