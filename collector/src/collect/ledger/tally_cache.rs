//! A cache of the tally that each of one thread's stacks leads to, so that attribution is asked once per stack.

use super::regions::RegionPath;
use super::tally::TallyId;
use crate::collect::event::RawStack;

/// A stack and the regions around it, in one word.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Place(u64);

impl Place {
    /// Marks an empty slot. No stack has the highest id, so no place has this value.
    const VACANT: Self = Self(u64::MAX);

    #[inline(always)]
    pub fn new(stack: RawStack, regions: RegionPath) -> Self {
        Self(u64::from(regions.index()) << 32 | u64::from(stack.0))
    }
}

/// A hash table with open addressing, at most half full. A lookup takes a third of the instructions
/// that it takes in a general hash map.
#[derive(Default)]
pub struct TallyCache {
    /// The length is 0 or a power of two.
    slots: Vec<(Place, TallyId)>,
    used: usize,
}

impl TallyCache {
    /// The slot that has `place`, or the vacant one where it belongs.
    #[inline(always)]
    fn find(&self, place: Place) -> Option<(usize, (Place, TallyId))> {
        let mut index = (place.0.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 36) as usize;
        loop {
            index &= self.slots.len().wrapping_sub(1);
            let slot @ (found, _) = *self.slots.get(index)?;
            if found == place || found == Place::VACANT {
                return Some((index, slot));
            }
            index += 1;
        }
    }

    #[inline(always)]
    pub fn get(&self, place: Place) -> Option<TallyId> {
        self.find(place).and_then(|(_, (found, tally))| (found == place).then_some(tally))
    }

    pub fn len(&self) -> usize {
        self.used
    }

    pub fn insert(&mut self, place: Place, tally: TallyId) {
        if self.used * 2 >= self.slots.len() {
            let slots = vec![(Place::VACANT, tally); (self.slots.len() * 2).max(8)];
            let old = std::mem::replace(self, Self { slots, used: 0 }).slots;
            old.into_iter()
                .filter(|&(place, _)| place != Place::VACANT)
                .for_each(|(place, tally)| self.insert(place, tally));
        }
        if let Some((index, _)) = self.find(place) {
            self.slots[index] = (place, tally);
            self.used += 1;
        }
    }
}
