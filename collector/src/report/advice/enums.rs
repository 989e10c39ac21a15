//! Which variants of the user's enums to box. A box changes an enum wherever it is used, so the choice goes by
//! its values at all call sites.

use rustc_hash::FxHashSet;

use crate::profile::{Census, EnumValues, Origin, Site, Stacks};
use crate::report::select::crate_of;
use crate::support::text::symbol;

/// Fewer values say too little about which variants are rare.
const LEAST_VALUES: u64 = 32;
/// Each boxed value costs an allocation, so at most one value in this many may need one.
const VALUES_PER_BOX: u64 = 4;
/// The boxes must save one byte in this many of those that the enum takes.
const BYTES_PER_SAVED: u64 = 4;

/// An enum of the user's that is worth changing, with its values at all call sites.
#[derive(Clone)]
pub struct Boxing {
    pub all: EnumValues,
    /// How many of its largest variants to box. It is at least 1.
    pub count: usize,
}

pub fn boxed_values(values: &EnumValues, count: usize) -> u64 {
    values.largest.iter().take(count).map(|it| it.values).fold(0, u64::saturating_add)
}

pub fn new_bytes(values: &EnumValues, count: usize) -> u64 {
    values.largest.iter().take(count).next_back().map_or(values.bytes, |it| it.enum_bytes_if_boxed)
}

/// What the slots lose, less what the boxes take.
fn saved_bytes(values: &EnumValues, count: usize) -> u64 {
    let boxes = values.largest.iter().take(count).map(|it| it.values.saturating_mul(it.bytes));
    let lost = values.slots.saturating_mul(values.bytes.saturating_sub(new_bytes(values, count)));
    boxes.fold(lost, u64::saturating_sub)
}

impl Boxing {
    pub fn choose<'a>(stacks: &Stacks, sites: impl Iterator<Item = &'a Site>) -> Vec<Self> {
        let mut all = Census::default();
        sites.filter_map(|site| site.census.as_deref()).for_each(|census| all.absorb(census));
        let mut chosen = Vec::from_iter(all.enums.into_iter().filter_map(Self::of));
        if !chosen.is_empty() {
            let frames = stacks.frames().iter().filter(|frame| frame.origin == Origin::User);
            let own_crates = FxHashSet::from_iter(frames.filter_map(crate_of));
            chosen
                .retain(|it| symbol::first_crate(&it.all.path).is_some_and(|name| own_crates.contains(name)));
        }
        chosen
    }

    /// Takes the fewest variants that save nine tenths of the most that can be saved.
    fn of(all: EnumValues) -> Option<Self> {
        let counts =
            || (1..=all.largest.len()).filter(|&it| boxed_values(&all, it) <= all.values / VALUES_PER_BOX);
        let most = counts().map(|count| saved_bytes(&all, count)).max()?;
        let count = counts().find(|&count| saved_bytes(&all, count) >= most - most / 10)?;
        let least = all.slots.saturating_mul(all.bytes) / BYTES_PER_SAVED;
        (all.values >= LEAST_VALUES && saved_bytes(&all, count) > least).then_some(Self { all, count })
    }

    pub fn values_at<'a>(&self, site: &'a Site) -> Option<&'a EnumValues> {
        site.census.as_ref()?.enums.iter().find(|it| it.is_of_same_type(&self.all))
    }

    pub fn saved_at(&self, site: &Site) -> u64 {
        self.values_at(site).map_or(0, |values| saved_bytes(values, self.count))
    }
}
