//! What one test did at one stack.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{
    Census, Counted, Inspected, Patterns, SHORT_BYTES, Sampled, Series, StackId, Writes, is_default,
};

/// Length of [`Site::lifetimes`].
pub const LIFETIME_BUCKETS: usize = 8;

/// A test's figures at one stack. A figure that the test's [`Coverage`](super::Coverage) rules
/// out is stored as 0 and must not be shown: read figures through [`Test::value`](super::Test::value).
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Site {
    pub stack: StackId,
    /// What it allocates, such as `Vec<Token>`. The instances of a generic function share a stack,
    /// so one stack can have a site for each type.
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
    /// What it held at the peak of each [`Part`](super::Part) that it belongs to.
    #[serde(skip_serializing_if = "is_default")]
    pub own_peaks: [u64; 3],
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
    #[serde(skip_serializing_if = "Option::is_none")]
    pub patterns: Option<Box<Patterns>>,
    /// Bytes that were still live when the innermost region around this stack ended, summed over
    /// the region's repeats.
    #[serde(skip_serializing_if = "is_default")]
    pub outlived: u64,
    /// How often the test entered that region; 0 outside any region.
    #[serde(skip_serializing_if = "is_default")]
    pub region_repeats: u64,
    /// Set if its memory comes from `mmap` or a relative, and not from an allocator. It then makes no calls.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mapped: Option<Mapped>,
    /// The stack passes through the workspace's own code other than its tests.
    #[serde(skip_serializing_if = "is_default")]
    pub library: bool,
    /// It is one-time work, such as the initialiser of a static.
    #[serde(skip_serializing_if = "is_default")]
    pub once: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inspected: Option<Box<Inspected>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub writes: Option<Box<Writes>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub series: Option<Box<Series>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub census: Option<Box<Census>>,
    /// Under `--sample`, the variances of the site's figures, which are then estimates.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sampled: Option<Box<Sampled>>,
    /// Its figures in the second run and each later one; empty if they never differ from the first's.
    #[serde(skip_serializing_if = "Vec::is_empty", with = "stored_reruns")]
    pub reruns: Vec<Figures>,
}

/// A site's figures in one run, in the order of `metric::PER_RUN`.
pub type Figures = [u64; PER_RUN_FIGURES];
pub const PER_RUN_FIGURES: usize = 12;

/// The zeros at the end of a run's figures are not stored, so more figures need no new format version.
mod stored_reruns {
    use serde::{Deserialize, Deserializer, Serializer};

    use super::Figures;

    pub fn serialize<S: Serializer>(runs: &[Figures], serializer: S) -> Result<S::Ok, S::Error> {
        let length = |run: &Figures| run.iter().rposition(|&figure| figure != 0).map_or(0, |last| last + 1);
        serializer.collect_seq(runs.iter().map(|run| &run[..length(run)]))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Figures>, D::Error> {
        let padded = |run: Vec<u64>| std::array::from_fn(|at| run.get(at).copied().unwrap_or(0));
        Ok(Vec::deserialize(deserializer)?.into_iter().map(padded).collect())
    }
}

/// One block that grew `steps` times, to `to_bytes`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Growth {
    pub steps: u32,
    pub to_bytes: u64,
}

/// What is known of a site that maps memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Mapped {
    /// How many of its calls made memory writable.
    pub blocks: u64,
    /// Some of that memory has `MAP_NORESERVE`, and counts by the pages that were found to be touched.
    #[serde(skip_serializing_if = "is_default")]
    pub is_sparse: bool,
}

impl Mapped {
    /// The type of every such site. It keeps the site apart from an allocation on the same line.
    pub const TYPE: &str = "mapped memory";
}

impl Site {
    /// Whether it counts by touched pages. Those are found some time after they were touched, if at all.
    pub fn is_sparse(&self) -> bool {
        self.mapped.is_some_and(|mapped| mapped.is_sparse)
    }

    /// How many blocks it has allocated or mapped.
    pub fn blocks(&self) -> u64 {
        self.allocations.saturating_add(self.mapped.map_or(0, |mapped| mapped.blocks))
    }

    pub fn calls(&self) -> u64 {
        self.allocations.saturating_add(self.reallocations)
    }

    pub fn inspected(&self) -> Inspected {
        self.inspected.as_deref().copied().unwrap_or_default()
    }

    pub fn patterns(&self) -> Patterns {
        self.patterns.as_deref().copied().unwrap_or_default()
    }

    fn is_all_short(&self) -> bool {
        self.reallocations == 0 && self.sizes.is_some_and(|(_, largest)| largest <= SHORT_BYTES)
    }

    /// Its allocations of at most [`SHORT_BYTES`].
    pub fn short(&self) -> Counted {
        let all = Counted { blocks: self.allocations, bytes: self.bytes };
        if self.is_all_short() { all } else { self.patterns().short }
    }

    /// Call it once the site's other figures are set. It stores nothing that follows from those.
    pub fn set_short(&mut self, short: Counted) {
        if self.short() != short {
            self.patterns.get_or_insert_default().short = short;
        }
    }

    /// Call it before the other figures are added.
    fn absorb_patterns(&mut self, other: &Self) {
        let own_larger = self.patterns().larger;
        other.patterns.iter().for_each(|more| self.patterns.get_or_insert_default().absorb(more));
        // An unrolled loop has one stack at several addresses, each with a smallest size of its own.
        if let (Some((own, _)), Some((more, _))) = (self.sizes, other.sizes)
            && own != more
            && own.min(more) > SHORT_BYTES
        {
            let (site, larger) =
                if own > more { (&*self, own_larger) } else { (other, other.patterns().larger) };
            let of_its_smallest = site.allocations.saturating_sub(larger);
            let larger = &mut self.patterns.get_or_insert_default().larger;
            *larger = larger.saturating_add(of_its_smallest);
        }
    }

    /// Adds the figures of another site of the same test. The stack and type stay.
    pub fn absorb(&mut self, other: &Self) {
        if !self.reruns.is_empty() || !other.reruns.is_empty() {
            self.absorb_reruns(other);
        }
        (self.library, self.once) = (self.library || other.library, self.once || other.once);
        other.inspected.iter().for_each(|more| self.inspected.get_or_insert_default().absorb(more));
        other.writes.iter().for_each(|more| self.writes.get_or_insert_default().absorb(more));
        self.absorb_patterns(other);
        let mut short = self.short();
        short.add(other.short());
        other.series.iter().for_each(|more| self.series.get_or_insert_default().absorb(more));
        other.sampled.iter().for_each(|more| self.sampled.get_or_insert_default().absorb(more));
        other.census.iter().for_each(|more| self.census.get_or_insert_default().absorb(more));
        if let Some(more) = other.mapped {
            let own = self.mapped.get_or_insert_default();
            (own.blocks, own.is_sparse) =
                (own.blocks.saturating_add(more.blocks), own.is_sparse || more.is_sparse);
        }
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
        let lists = self
            .lifetimes
            .iter_mut()
            .zip(other.lifetimes)
            .chain(self.own_peaks.iter_mut().zip(other.own_peaks));
        for (sum, more) in sums.into_iter().chain(lists) {
            *sum = sum.saturating_add(more);
        }
        self.sizes = match (self.sizes, other.sizes) {
            (Some(a), Some(b)) => Some((a.0.min(b.0), a.1.max(b.1))),
            (a, b) => a.or(b),
        };
        self.set_short(short);
        self.growth = self.growth.max(other.growth);
        self.region_repeats = self.region_repeats.max(other.region_repeats);
    }
}

#[test]
fn a_sum_of_sites_knows_its_short_blocks() {
    let site = |allocations, size| Site {
        allocations,
        bytes: allocations * size,
        sizes: Some((size, size)),
        ..Site::default()
    };
    let mut sum = site(3, 5);
    sum.absorb(&site(1, 23));
    assert_eq!((sum.short(), &sum.patterns), (Counted { blocks: 4, bytes: 38 }, &None));
    sum.absorb(&site(7, 24));
    sum.absorb(&site(1, 2));
    assert_eq!(sum.short(), Counted { blocks: 5, bytes: 40 });
}
