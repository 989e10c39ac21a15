//! What one test did at one stack.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Inspected, Sampled, Series, StackId, is_default};

/// Length of [`Site::lifetimes`].
pub const LIFETIME_BUCKETS: usize = 8;

/// A test's figures at one stack. A figure that the test's [`Coverage`](super::Coverage) rules
/// out is stored as 0 and must not be shown: read figures through [`Test::value`](super::Test::value).
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Site {
    pub stack: StackId,
    /// What it allocates, such as `Vec<Token>`. The instances of a generic function share a stack,
    /// so that can have one site for each type.
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub type_: Option<Arc<str>>,
    #[serde(skip_serializing_if = "is_default")]
    pub allocations: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub reallocations: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub frees: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub bytes: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub peak: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub leaked: u64,
    /// How many blocks make up `leaked`.
    #[serde(skip_serializing_if = "is_default")]
    pub leaked_blocks: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub temporary: u64,
    /// The smallest and largest size asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sizes: Option<(u64, u64)>,
    /// Freed blocks by how many allocator operations their test made while they lived:
    /// none, 1 to 9, 10 to 99, and so on; the last bucket has no upper end.
    #[serde(skip_serializing_if = "is_default")]
    pub lifetimes: [u64; LIFETIME_BUCKETS],
    /// The longest run of growing reallocations that reached this stack.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub growth: Option<Growth>,
    /// Bytes that were still live when the innermost region around this stack ended, summed over
    /// the region's repeats.
    #[serde(skip_serializing_if = "is_default")]
    pub outlived: u64,
    /// How often the test entered that region; 0 outside any region.
    #[serde(skip_serializing_if = "is_default")]
    pub region_repeats: u64,
    /// The stack passes through the workspace's own code other than its tests.
    #[serde(skip_serializing_if = "is_default")]
    pub library: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inspected: Option<Box<Inspected>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub series: Option<Box<Series>>,
    /// Its figures are estimates.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sampled: Option<Box<Sampled>>,
    /// Its figures in the second run and each later one; empty if they never differ from the first's.
    #[serde(skip_serializing_if = "Vec::is_empty", with = "stored_reruns")]
    pub reruns: Vec<Figures>,
}

/// A site's allocations, reallocations, frees, bytes, peak, leaked, temporary, unused and unreachable in one run.
pub type Figures = [u64; 9];

/// The last two figures are stored only if one of them is not 0.
mod stored_reruns {
    use serde::{Deserialize, Deserializer, Serializer};

    use super::Figures;

    pub fn serialize<S: Serializer>(runs: &[Figures], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(runs.iter().map(|run| run.strip_suffix(&[0, 0]).unwrap_or(run)))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Figures>, D::Error> {
        let padded = |mut run: Vec<u64>| {
            run.extend([0, 0]);
            run.first_chunk().copied().ok_or_else(|| serde::de::Error::custom("a run lacks figures"))
        };
        Vec::deserialize(deserializer)?.into_iter().map(padded).collect()
    }
}

/// One block that grew `steps` times, to `to_bytes`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Growth {
    pub steps: u32,
    pub to_bytes: u64,
}

impl From<Figures> for Site {
    fn from(figures: Figures) -> Self {
        let [allocations, reallocations, frees, bytes, peak, leaked, temporary, unused, unreachable] =
            figures;
        let inspected = Inspected { unused, unreachable, ..Inspected::default() };
        let inspected = (!is_default(&inspected)).then(|| Box::new(inspected));
        Self {
            allocations,
            reallocations,
            frees,
            bytes,
            peak,
            leaked,
            temporary,
            inspected,
            ..Self::default()
        }
    }
}

impl Site {
    /// The first run is number 0.
    pub fn in_run(&self, run: usize) -> Figures {
        let Self { allocations, reallocations, frees, bytes, peak, leaked, temporary, .. } = *self;
        let later = run.checked_sub(1).and_then(|at| self.reruns.get(at)).copied();
        let Inspected { unused, unreachable, .. } = self.inspected();
        later.unwrap_or([
            allocations,
            reallocations,
            frees,
            bytes,
            peak,
            leaked,
            temporary,
            unused,
            unreachable,
        ])
    }

    pub fn inspected(&self) -> Inspected {
        self.inspected.as_deref().copied().unwrap_or_default()
    }

    /// Whether only a later run reached its stack.
    pub fn is_from_rerun(&self) -> bool {
        !self.reruns.is_empty() && self.in_run(0) == Figures::default()
    }

    /// Adds the figures of another site of the same test. The stack and type stay.
    pub fn absorb(&mut self, other: &Self) {
        let sum = |run| std::array::from_fn(|at| self.in_run(run)[at].saturating_add(other.in_run(run)[at]));
        self.reruns = (1..=self.reruns.len().max(other.reruns.len())).map(sum).collect();
        self.library |= other.library;
        other.inspected.iter().for_each(|more| self.inspected.get_or_insert_default().absorb(more));
        other.series.iter().for_each(|more| self.series.get_or_insert_default().absorb(more));
        other.sampled.iter().for_each(|more| self.sampled.get_or_insert_default().absorb(more));
        let sums = [
            (&mut self.allocations, other.allocations),
            (&mut self.reallocations, other.reallocations),
            (&mut self.frees, other.frees),
            (&mut self.bytes, other.bytes),
            (&mut self.peak, other.peak),
            (&mut self.leaked, other.leaked),
            (&mut self.leaked_blocks, other.leaked_blocks),
            (&mut self.temporary, other.temporary),
            (&mut self.outlived, other.outlived),
        ];
        for (sum, more) in sums.into_iter().chain(self.lifetimes.iter_mut().zip(other.lifetimes)) {
            *sum = sum.saturating_add(more);
        }
        self.sizes = match (self.sizes, other.sizes) {
            (Some(a), Some(b)) => Some((a.0.min(b.0), a.1.max(b.1))),
            (a, b) => a.or(b),
        };
        self.growth = self.growth.max(other.growth);
        self.region_repeats = self.region_repeats.max(other.region_repeats);
    }
}
