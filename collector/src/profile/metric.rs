//! The quantities that a graph, a ranking or a budget can be about.
//!
//! A metric is defined here alone: by its variant, its row in [`Metric::definition`], and a row in
//! [`PER_RUN`] if each run of a test is to keep it. Its figure is a field of [`Site`].

use super::site::PER_RUN_FIGURES;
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

/// What a recording must have had, besides its calls, to know a metric.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Needs {
    Nothing,
    Sizes,
    Frees,
    /// Sizes and frees, so that it knew which blocks were live.
    LiveBlocks,
    /// Those, and no sampling.
    EveryCall,
    Contents,
    Uses,
    History,
}

#[derive(PartialEq, Eq)]
enum Unit {
    Count,
    Bytes,
}

struct Definition(&'static str, Unit, Needs, fn(&Site) -> u64);

/// A figure that is kept for each run of a test.
pub(super) struct PerRun {
    /// The name of its total, in a stored profile and in `render --format json`, and the metric that it is.
    /// The exception is `calls`, which adds reallocations to the figure.
    pub total: Option<(&'static str, Metric)>,
    pub get: fn(&Site) -> u64,
    pub field: fn(&mut Site) -> &mut u64,
}

macro_rules! per_run {
    ($total:expr, inspected.$field:ident) => {
        PerRun {
            total: $total,
            get: |site| site.inspected().$field,
            field: |site| &mut site.inspected.get_or_insert_default().$field,
        }
    };
    ($total:expr, $($field:tt)+) => {
        PerRun { total: $total, get: |site| site.$($field)+, field: |site| &mut site.$($field)+ }
    };
}

/// Profiles store the figures in this order, so a new one goes last.
pub(super) const PER_RUN: [PerRun; PER_RUN_FIGURES] = [
    per_run!(Some(("allocations", Metric::Calls)), allocations),
    per_run!(Some(("reallocations", Metric::Reallocs)), reallocations),
    per_run!(Some(("deallocations", Metric::Frees)), frees),
    per_run!(Some(("bytes", Metric::Bytes)), bytes),
    per_run!(Some(("peak_bytes", Metric::Peak)), peak),
    per_run!(Some(("leaked_bytes", Metric::Leaked)), leaked),
    per_run!(Some(("temporary", Metric::Temporary)), temporary),
    per_run!(Some(("unused_bytes", Metric::Unused)), inspected.unused),
    per_run!(Some(("unreachable_bytes", Metric::Unreachable)), inspected.unreachable),
    per_run!(None, own_peaks[0]),
    per_run!(None, own_peaks[1]),
    per_run!(None, own_peaks[2]),
];

impl Metric {
    #[inline]
    fn definition(self) -> Definition {
        use Unit::{Bytes, Count};
        match self {
            Self::Calls => Definition("calls", Count, Needs::Nothing, Site::calls),
            Self::Bytes => Definition("bytes", Bytes, Needs::Sizes, |site| site.bytes),
            Self::Reallocs => Definition("reallocs", Count, Needs::Nothing, |site| site.reallocations),
            Self::Frees => Definition("frees", Count, Needs::Frees, |site| site.frees),
            Self::Peak => Definition("peak", Bytes, Needs::LiveBlocks, |site| site.peak),
            Self::Leaked => Definition("leaked", Bytes, Needs::LiveBlocks, |site| site.leaked),
            Self::Temporary => Definition("temporary", Count, Needs::EveryCall, |site| site.temporary),
            Self::Unused => Definition("unused", Bytes, Needs::Contents, |site| site.inspected().unused),
            Self::Unreachable => {
                Definition("unreachable", Bytes, Needs::Contents, |site| site.inspected().unreachable)
            }
            Self::Lag => Definition("lag", Bytes, Needs::Uses, |site| site.inspected().lag),
            Self::Drag => Definition("drag", Bytes, Needs::Uses, |site| site.inspected().drag),
            Self::Void => Definition("void", Bytes, Needs::Uses, |site| site.inspected().void),
            Self::Live => Definition("live", Bytes, Needs::History, Site::live),
            Self::Growth => Definition("growth", Bytes, Needs::History, |site| site.rate().max(0) as u64),
        }
    }

    /// The name that `--metric` takes.
    pub fn name(self) -> &'static str {
        self.definition().0
    }

    pub fn is_bytes(self) -> bool {
        self.definition().1 == Unit::Bytes
    }

    fn needs(self) -> Needs {
        self.definition().2
    }

    /// The site's figure. It means something only where [`Metric::is_known`] holds.
    #[inline]
    pub fn of(self, site: &Site) -> u64 {
        self.definition().3(site)
    }

    pub fn needs_inspection(self) -> bool {
        matches!(self.needs(), Needs::Contents | Needs::Uses)
    }

    pub fn needs_history(self) -> bool {
        self.needs() == Needs::History
    }

    /// Whether it is measured in windows of the clock under `--inspect`, and so differs in every run.
    pub fn is_timed(self) -> bool {
        self.needs() == Needs::Uses
    }

    /// Whether the site's figure is an estimate.
    pub fn is_estimated(self, site: &Site) -> bool {
        site.sampled.is_some()
            || matches!(self, Self::Bytes | Self::Peak | Self::Leaked) && site.is_sparse()
            || self == Self::Unused && site.inspected().counts_zeros
            || self.is_timed() && site.inspected().is_sampled
            || matches!(self, Self::Growth | Self::Leaked)
                && site.series.as_ref().is_some_and(|series| series.replaced > 0)
            || self == Self::Growth && site.series.as_ref().is_some_and(|series| series.grows_by_kept())
    }

    pub fn is_known(self, coverage: Coverage) -> bool {
        coverage.calls
            && match self.needs() {
                Needs::Nothing => true,
                Needs::Sizes => coverage.sizes,
                Needs::Frees => coverage.frees,
                Needs::LiveBlocks => coverage.sizes && coverage.frees,
                Needs::EveryCall => coverage.sizes && coverage.frees && coverage.sample_bytes.is_none(),
                Needs::Contents => coverage.contents,
                Needs::Uses => coverage.uses,
                Needs::History => coverage.history,
            }
    }
}
