//! What `--inspect` adds to a site.

use serde::{Deserialize, Serialize};

use super::is_default;

/// One site's figures. As in [`Site`](super::Site), a figure that the test's coverage rules out is stored as 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Inspected {
    #[serde(skip_serializing_if = "is_default")]
    pub unused: u64,
    /// The largest final size among its blocks.
    #[serde(skip_serializing_if = "is_default")]
    pub room: u64,
    /// The most bytes that were written in one block.
    #[serde(skip_serializing_if = "is_default")]
    pub most_used: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub unreachable: u64,
    /// Bytes held, averaged over the run's windows. `lag`, `drag` and `void` are parts of it.
    #[serde(skip_serializing_if = "is_default")]
    pub held: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub lag: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub drag: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub void: u64,
    /// `unused` counts zeros in a zeroed block, which the program may have written.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub counts_zeros: bool,
    /// The use of only a sample of its blocks was followed.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_sampled: bool,
}

impl Inspected {
    pub fn absorb(&mut self, other: &Self) {
        let sums = [
            (&mut self.unused, other.unused),
            (&mut self.unreachable, other.unreachable),
            (&mut self.held, other.held),
            (&mut self.lag, other.lag),
            (&mut self.drag, other.drag),
            (&mut self.void, other.void),
        ];
        for (sum, more) in sums {
            *sum = sum.saturating_add(more);
        }
        (self.room, self.most_used) = (self.room.max(other.room), self.most_used.max(other.most_used));
        self.counts_zeros |= other.counts_zeros;
        self.is_sampled |= other.is_sampled;
    }
}
