//! Which figures a recording could know, and how far they can be trusted.

use serde::{Deserialize, Serialize};

/// Which figures the source could know. The default is none of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Coverage {
    /// The test ran and its allocator was visible.
    pub calls: bool,
    /// Events carried pointers and sizes.
    pub sizes: bool,
    /// Frees were recorded.
    pub frees: bool,
    /// `--inspect` saw each block at its end, and scanned the heap for those that were left.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub contents: bool,
    /// `--inspect` followed the use of blocks, over enough windows.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub uses: bool,
    /// Snapshots of its live bytes were taken while it ran.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub history: bool,
    /// The sites have their [`own_peaks`](super::Site::own_peaks).
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub own_peaks: bool,
    /// The memory that the program maps for itself is among the sites.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub mappings: bool,
    /// Under `--sample`, the mean number of bytes between two samples.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sample_bytes: Option<u64>,
}

impl Coverage {
    /// The coverage of an exact recording without `--inspect` or `--every`.
    pub const FULL: Self = Self {
        calls: true,
        sizes: true,
        frees: true,
        contents: false,
        uses: false,
        history: false,
        own_peaks: false,
        mappings: false,
        sample_bytes: None,
    };

    /// What is known of the sum of two entries.
    pub fn and(self, other: Self) -> Self {
        Self {
            calls: self.calls && other.calls,
            sizes: self.sizes && other.sizes,
            frees: self.frees && other.frees,
            contents: self.contents && other.contents,
            uses: self.uses && other.uses,
            history: self.history && other.history,
            own_peaks: self.own_peaks && other.own_peaks,
            mappings: self.mappings && other.mappings,
            sample_bytes: self.sample_bytes.max(other.sample_bytes),
        }
    }
}

/// How far the figures can be trusted. `None` means that this kind of recording cannot show a loss.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Quality {
    pub complete: Option<bool>,
    pub lost_events: Option<u64>,
    /// Events that arrived twice and were counted once.
    pub duplicate_events: u64,
    /// Events whose stack lacks its outer frames.
    pub cut_stacks: u64,
}

impl Quality {
    pub const EXACT: Self =
        Self { complete: Some(true), lost_events: Some(0), duplicate_events: 0, cut_stacks: 0 };

    /// The quality of two recordings taken together.
    pub fn and(self, other: Self) -> Self {
        Self {
            complete: match (self.complete, other.complete) {
                (Some(false), _) | (_, Some(false)) => Some(false),
                (a, b) => a.and(b),
            },
            lost_events: match (self.lost_events, other.lost_events) {
                (Some(a), Some(b)) => Some(a.saturating_add(b)),
                (a, b) => a.or(b).filter(|&lost| lost > 0),
            },
            duplicate_events: self.duplicate_events.saturating_add(other.duplicate_events),
            cut_stacks: self.cut_stacks.saturating_add(other.cut_stacks),
        }
    }
}

/// Resident memory that the kernel counted for a process, and that nothing in the recording explains.
///
/// Both figures are lower bounds, and are 0 where they are small enough to be noise.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Unexplained {
    /// The most at any time.
    #[serde(skip_serializing_if = "super::is_default")]
    pub bytes: u64,
    /// What was still there as the process ended.
    #[serde(skip_serializing_if = "super::is_default")]
    pub at_end: u64,
}

impl Unexplained {
    pub const NOISE_BYTES: u64 = probe_alloc::wire::footprint::NOISE_BYTES;
}
