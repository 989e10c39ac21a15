//! The flags that select from a profile. They mean the same in every command.

use std::num::NonZeroUsize;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::duration::{parse_duration, parse_time};
use crate::profile::{Metric, Origin, Profile, Scope};
use crate::report::select::{Detail, Period, Query};

#[derive(clap::Args)]
pub struct Calls {
    /// Which calls count [default: all, or for budgets what alloc-flame.toml says]
    #[arg(long, value_enum, value_name = "SCOPE")]
    scope: Option<Scope>,
    /// Count only calls through this crate, function or file; may be repeated
    #[arg(long, value_name = "GLOB")]
    focus: Option<Vec<String>>,
    /// Leave out calls through this crate, function or file; may be repeated
    #[arg(long, value_name = "GLOB")]
    ignore: Option<Vec<String>>,
}

impl Calls {
    pub fn query(&self) -> Query {
        Query { scope: self.scope, focus: self.focus.clone(), ignore: self.ignore.clone() }
    }
}

#[derive(clap::Args)]
pub struct Tests {
    /// Only the test of this name, or those that match this glob
    #[arg(long = "test", value_name = "GLOB")]
    pub wanted: Option<String>,
}

#[derive(clap::Args)]
pub struct Between {
    /// Only what came after this time from the recording's start, such as 30s
    #[arg(long, value_name = "TIME", value_parser = parse_time, conflicts_with = "at")]
    from: Option<Duration>,
    /// Only what came until this time
    #[arg(long, value_name = "TIME", value_parser = parse_duration, conflicts_with = "at")]
    to: Option<Duration>,
}

impl Between {
    pub fn period(&self) -> Period {
        Period { from: self.from, to: self.to }
    }
}

/// A metric, and the time that it is read at.
#[derive(clap::Args)]
pub struct Figure {
    /// What widths and ranks stand for [default: calls; with --at, live]
    #[arg(long, value_enum, value_name = "M")]
    metric: Option<Metric>,
    /// The moment nearest to this time from the recording's start, such as 30s
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    at: Option<Duration>,
    #[command(flatten)]
    between: Between,
}

impl Figure {
    pub fn metric(&self) -> Metric {
        self.metric.or(self.at.map(|_| Metric::Live)).unwrap_or_default()
    }

    pub fn period(&self) -> Period {
        Period { to: self.at.or(self.between.to), ..self.between.period() }
    }
}

#[derive(clap::Args)]
pub struct Regions {
    /// Show the names given to `probe_alloc::region` and its relatives, and no function
    #[arg(long)]
    regions_only: bool,
}

impl Regions {
    pub fn detail(&self, profile: &Profile, otherwise: Detail) -> Result<Detail> {
        ensure!(
            !self.regions_only || profile.stacks.frames().iter().any(|frame| frame.origin == Origin::Region),
            "nothing in the profile was allocated in a region; name some work with `probe_alloc::region` or `region_future`, or leave out --regions-only"
        );
        Ok(if self.regions_only { Detail::Regions } else { otherwise })
    }
}

#[derive(clap::Args)]
pub struct Top {
    /// Show only the N largest
    #[arg(long = "top", value_name = "N")]
    most: Option<NonZeroUsize>,
}

impl Top {
    pub fn get(&self) -> Option<usize> {
        self.most.map(NonZeroUsize::get)
    }
}

/// One of the three figures that headlines and savings are given in.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Headline {
    Calls,
    Bytes,
    Peak,
}

impl Headline {
    pub fn metric(self) -> Metric {
        match self {
            Self::Calls => Metric::Calls,
            Self::Bytes => Metric::Bytes,
            Self::Peak => Metric::Peak,
        }
    }
}
