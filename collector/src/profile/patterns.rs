//! What every exact recording knows about the sizes, the overlap and the growth of a site's blocks.
//!
//! Most sites make a single block, and store none of this. A figure that is missing is no evidence for any
//! advice, so an older profile gets less of it and nothing wrong.

use serde::{Deserialize, Serialize};

use super::is_default;

/// The most bytes that an inline string holds without being larger than a `String`.
pub const SHORT_BYTES: u64 = 23;

/// Some blocks, and the bytes that they asked for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counted {
    pub blocks: u64,
    pub bytes: u64,
}

impl Counted {
    pub fn one(bytes: u64) -> Self {
        Self { blocks: 1, bytes }
    }

    pub fn add(&mut self, other: Self) {
        self.blocks = self.blocks.saturating_add(other.blocks);
        self.bytes = self.bytes.saturating_add(other.bytes);
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Patterns {
    /// The blocks after the first that were allocated when all of the site's earlier ones had been freed.
    #[serde(skip_serializing_if = "is_default")]
    pub successors: u64,
    /// Its allocations of at most [`SHORT_BYTES`], if it also has longer ones. Read [`Site::short`](super::Site::short).
    #[serde(skip_serializing_if = "is_default")]
    pub short: Counted,
    /// If it has no short allocation: how many were larger than its smallest.
    #[serde(skip_serializing_if = "is_default")]
    pub larger: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub chains: Chains,
}

/// How the blocks that a site allocated grew afterwards, at whichever stack.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Chains {
    /// The blocks that grew, with their sizes before they did.
    pub grown: Counted,
    /// The reallocations that made one of them larger, and the bytes that those added.
    pub steps: u64,
    pub added_bytes: u64,
    /// The largest size that one of them reached.
    pub largest: u64,
}

impl Patterns {
    pub(super) fn absorb(&mut self, other: &Self) {
        let chains = &mut self.chains;
        let sums = [
            (&mut self.successors, other.successors),
            (&mut self.larger, other.larger),
            (&mut chains.steps, other.chains.steps),
            (&mut chains.added_bytes, other.chains.added_bytes),
        ];
        for (sum, more) in sums {
            *sum = sum.saturating_add(more);
        }
        chains.grown.add(other.chains.grown);
        chains.largest = chains.largest.max(other.chains.largest);
    }
}
