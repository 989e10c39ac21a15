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
    /// Bytes never written, of each block at its final size; needs --inspect
    Unused,
    /// Leaked bytes that no static, thread-local or stack leads to; needs --inspect
    Unreachable,
    /// Bytes held before their first use, on average over the run; needs --inspect
    Lag,
    /// Bytes held after their last use, on average over the run; needs --inspect
    Drag,
    /// Bytes held and never used, on average over the run; needs --inspect
    Void,
    /// Bytes held at --at, or else at the last moment; needs --every
    Live,
    /// Net live bytes per second between --from and --to, or else in the second half; needs --every
    Growth,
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
            Self::Unused => "unused",
            Self::Unreachable => "unreachable",
            Self::Lag => "lag",
            Self::Drag => "drag",
            Self::Void => "void",
            Self::Live => "live",
            Self::Growth => "growth",
        }
    }

    pub fn is_bytes(self) -> bool {
        matches!(self, Self::Bytes | Self::Peak | Self::Leaked)
            || self.needs_inspection()
            || self.needs_history()
    }

    pub fn needs_inspection(self) -> bool {
        matches!(self, Self::Unused | Self::Unreachable) || self.is_timed()
    }

    pub fn needs_history(self) -> bool {
        matches!(self, Self::Live | Self::Growth)
    }

    /// Whether it comes from windows of the clock under `--inspect`, and so differs in every run.
    pub fn is_timed(self) -> bool {
        matches!(self, Self::Lag | Self::Drag | Self::Void)
    }

    /// Whether the site's figure is an estimate.
    pub fn is_estimated(self, site: &Site) -> bool {
        site.sampled.is_some()
            || self == Self::Unused && site.inspected().counts_zeros
            || self.is_timed() && site.inspected().is_sampled
            || matches!(self, Self::Growth | Self::Leaked)
                && site.series.as_ref().is_some_and(|series| series.replaced > 0)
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
            Self::Unused => site.inspected().unused,
            Self::Unreachable => site.inspected().unreachable,
            Self::Lag => site.inspected().lag,
            Self::Drag => site.inspected().drag,
            Self::Void => site.inspected().void,
            Self::Live => site.live(),
            Self::Growth => site.rate().max(0) as u64,
        }
    }

    pub fn is_known(self, coverage: Coverage) -> bool {
        coverage.calls
            && match self {
                Self::Calls | Self::Reallocs => true,
                Self::Bytes => coverage.sizes,
                Self::Frees => coverage.frees,
                Self::Peak | Self::Leaked => coverage.sizes && coverage.frees,
                Self::Temporary => coverage.sizes && coverage.frees && coverage.sample_bytes.is_none(),
                Self::Unused | Self::Unreachable => coverage.contents,
                Self::Lag | Self::Drag | Self::Void => coverage.uses,
                Self::Live | Self::Growth => coverage.history,
            }
    }
}
