//! What the builtin recorder is asked to do, and how the traced program learns that.

use std::sync::atomic::Ordering::SeqCst;

use crate::collect::event::inspect::Serial;
use crate::collect::event::sample::Interval;
use crate::collect::source::wire::shared::{Header, Mode};
use crate::profile::ProtectKey;

#[derive(Clone, Copy, Debug)]
pub enum Setup<'a> {
    /// Record every allocator call.
    Exact,
    Sample(Interval),
    /// With `peak`, the program is scanned only after that allocation, which made the peak of an earlier run.
    Inspect {
        peak: Option<Serial>,
    },
    /// The blocks of these stacks are put against a protected page, as many as the header has room for.
    Guard {
        protect: &'a [ProtectKey],
    },
}

impl Setup<'_> {
    pub(super) fn write_to(self, header: &Header) {
        match self {
            Self::Exact => {}
            Self::Sample(interval) => {
                header.sample_bytes.store(interval.bytes(), SeqCst);
                // A fixed seed lets the tests have the same calls picked in each run.
                let seed = std::env::var("__ALLOC_FLAME_SAMPLE_SEED").ok().and_then(|seed| seed.parse().ok());
                header.sample_seed.store(seed.unwrap_or(0), SeqCst);
            }
            Self::Inspect { peak } => {
                header.mode.store(Mode::Inspect as u64, SeqCst);
                header.pause_after.store(peak.unwrap_or_default().0, SeqCst);
            }
            Self::Guard { protect } => {
                header.mode.store(Mode::Guard as u64, SeqCst);
                header.protected.iter().zip(protect).for_each(|(word, key)| word.store(key.0, SeqCst));
            }
        }
    }
}
