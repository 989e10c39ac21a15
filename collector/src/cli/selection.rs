//! The flags that select from a profile. They mean the same in every command.

use std::num::NonZeroUsize;

use crate::profile::Scope;
use crate::report::select::Query;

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
