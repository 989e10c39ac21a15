//! A cargo project's tests: building them, listing them, and running each in a process of its own.
//!
//! `build` has cargo compile the tests, and `binaries` learns from cargo how to `launch` each binary, through
//! the project's `runners`. `list` gets each `case` from a `harness` through `harness_list`, or from
//! `doctests`. `run` records the cases in parallel into `entries`, starting with `slow_tests`, and retries
//! the `failures`. It can also leave the order and the retries to `nextest`.
//!
//! `units` has the files that the build read, from rustc's `dep_info`, and `freshness` checks that a build
//! which cargo reuses was made from them.

mod beside;
mod binaries;
mod build;
mod cargo_config;
mod case;
mod children;
mod dep_info;
mod doctests;
mod empty_selection;
mod entries;
mod failures;
mod freshness;
mod harness;
mod harness_list;
mod launch;
mod list;
mod nextest;
mod queue;
mod run;
mod runners;
mod selection;
mod slow_tests;
mod units;
mod untraced;
mod workspace;
mod wrapper;

pub use binaries::{BuildFailure, TestBinary};
pub use build::Suite;
pub use case::Case;
pub use doctests::stand_in;
pub use nextest::{config_file as nextest_config, stand_in_for_test};
pub use run::RunOptions;
pub use runners::{RUNNER_COMMAND, report_launch};
pub use selection::{CargoFlags, Filter, Part};
pub use units::{Unit, Watched};
pub use workspace::Workspace;
pub use wrapper::wrap_rustc;
