//! The moments at which a running program was looked at, and what its process held at each.

use serde::{Deserialize, Serialize};

use super::{Series, Window};

/// A process's memory at one moment, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Resident {
    /// The resident set size, as `ps` shows it.
    pub total: u64,
    /// The part that is code, mapped files and shared memory.
    pub files: u64,
    /// The size of all live blocks that were recorded. A block that was never touched counts here, although
    /// it is not resident.
    pub live: u64,
    /// The allocator's resident memory that no live block occupies, where that can be measured.
    pub kept: Option<u64>,
    /// What else is resident, where that can be told apart.
    #[serde(flatten)]
    pub parts: Option<ResidentParts>,
}

impl Resident {
    /// All that is not files or shared memory.
    pub fn private(self) -> u64 {
        self.total.saturating_sub(self.files)
    }
}

/// A process's private memory outside its blocks and its allocator, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ResidentParts {
    pub stacks: u64,
    /// The tables that the recorder keeps inside the process.
    pub recorder: u64,
    /// Statics, and whatever the recording does not see.
    pub unexplained: u64,
}

/// The most that a value lies below an earlier one.
pub fn deepest_fall(values: impl Iterator<Item = u64>) -> u64 {
    values
        .fold((0, 0), |(high, fall): (u64, u64), value| {
            (high.max(value), fall.max(high.saturating_sub(value)))
        })
        .1
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct History {
    /// Milliseconds from the recording's start, rising. The first is 0, when nothing is live.
    pub times: Vec<u64>,
    /// The process's memory at each of `times`, where it could be read.
    pub resident: Vec<Option<Resident>>,
    /// How many of the last moments caught the program as it gave its memory back on its way out.
    #[serde(skip_serializing_if = "super::is_default")]
    pub ending_moments: usize,
    /// The process ran before the recording, so it has blocks that were not seen.
    #[serde(skip_serializing_if = "super::is_default")]
    pub is_attached: bool,
    /// At each moment, `live` holds the bytes of unseen blocks that had been freed by then, beyond those that
    /// some site has replaced.
    #[serde(skip_serializing_if = "super::is_default")]
    pub older_freed: Series,
    #[serde(skip)]
    pub window: Window,
}

impl History {
    /// The most moments that a history may have.
    pub const MAX_MOMENTS: usize = 128;

    pub fn end(&self) -> u64 {
        self.times.last().copied().unwrap_or(0)
    }

    pub fn is_sound(&self) -> bool {
        (2..=Self::MAX_MOMENTS).contains(&self.times.len())
            && self.times[0] == 0
            && self.times.is_sorted_by(|earlier, later| earlier < later)
            && self.resident.len() == self.times.len()
            && self.ending_moments < self.times.len() - 1
    }

    /// The window between the recorded moments nearest to two times. By default it ends at the last moment
    /// before the program's ending, and starts halfway there, which leaves out its warm-up.
    pub fn nearest(&self, from: Option<u64>, to: Option<u64>) -> Window {
        let nearest = |times: &[u64], wanted: u64| {
            times.iter().copied().min_by_key(|time| time.abs_diff(wanted)).unwrap_or(0)
        };
        let last = self.times.iter().copied().nth_back(self.ending_moments).filter(|&last| from < Some(last));
        let to = nearest(self.times.get(1..).unwrap_or_default(), to.or(last).unwrap_or(u64::MAX));
        let before = &self.times[..self.times.partition_point(|&time| time < to)];
        Window { from: nearest(before, from.unwrap_or(to / 2)), to }
    }

    /// The process's memory at the end of the window.
    pub fn resident(&self) -> Option<Resident> {
        self.resident_at(self.window.to)
    }

    pub fn resident_at(&self, time: u64) -> Option<Resident> {
        *self.resident.get(self.times.binary_search(&time).ok()?)?
    }
}
