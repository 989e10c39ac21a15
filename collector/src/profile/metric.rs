//! The quantities that a graph, a ranking or a budget can be about.

use super::{Coverage, Site};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, clap::ValueEnum)]
pub enum Metric {
    /// Allocations and reallocations
    #[default]
    Calls,
    /// Bytes requested; a reallocation adds its growth
    Bytes,
    /// Reallocations alone
    Reallocs,
    /// Frees, each charged to the stack that allocated the block
    Frees,
    /// Bytes live when the test's live total was highest
    Peak,
    /// Bytes not freed when the test's thread had ended
    Leaked,
    /// Blocks freed by their own thread before its next allocation
    Temporary,
}

impl Metric {
    /// The name that `--metric` takes.
    pub fn name(self) -> &'static str {
        match self {
            Self::Calls => "calls",
            Self::Bytes => "bytes",
            Self::Reallocs => "reallocs",
            Self::Frees => "frees",
            Self::Peak => "peak",
            Self::Leaked => "leaked",
            Self::Temporary => "temporary",
        }
    }

    pub fn is_bytes(self) -> bool {
        matches!(self, Self::Bytes | Self::Peak | Self::Leaked)
    }

    /// The site's figure. It means something only where [`Metric::is_known`] holds.
    pub fn of(self, site: &Site) -> u64 {
        match self {
            Self::Calls => site.allocations.saturating_add(site.reallocations),
            Self::Bytes => site.bytes,
            Self::Reallocs => site.reallocations,
            Self::Frees => site.frees,
            Self::Peak => site.peak,
            Self::Leaked => site.leaked,
            Self::Temporary => site.temporary,
        }
    }

    pub fn is_known(self, coverage: Coverage) -> bool {
        coverage.calls
            && match self {
                Self::Calls | Self::Reallocs => true,
                Self::Bytes => coverage.sizes,
                Self::Frees => coverage.frees,
                Self::Peak | Self::Leaked | Self::Temporary => coverage.sizes && coverage.frees,
            }
    }
}
