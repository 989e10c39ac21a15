//! Resident memory that the kernel counted for a process, and that nothing in the recording explains.

use serde::{Deserialize, Serialize};

use super::{Metric, Test};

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

impl Test {
    /// By how much the unexplained memory could raise the test's figure.
    pub fn unexplained_in(&self, metric: Metric) -> u64 {
        let Unexplained { bytes, at_end } = self.unexplained.unwrap_or_default();
        match metric {
            Metric::Bytes | Metric::Peak => bytes,
            Metric::Leaked => at_end,
            _ => 0,
        }
    }

    /// Takes in the result of another run or process. If one of the two was not checked, the whole is
    /// unknown, unless the other has found something.
    pub fn add_unexplained(&mut self, other: Option<Unexplained>) {
        self.unexplained = match (self.unexplained, other) {
            (Some(a), Some(b)) => {
                Some(Unexplained { bytes: a.bytes.max(b.bytes), at_end: a.at_end.max(b.at_end) })
            }
            (a, b) => a.or(b).filter(|found| found.bytes > 0),
        };
    }
}
