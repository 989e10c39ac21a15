//! What a test's unexplained memory means for its figures.

use super::{Metric, Test, Unexplained};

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
