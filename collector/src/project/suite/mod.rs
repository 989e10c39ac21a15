//! A cargo project's tests: building them, listing them, and running each in a process of its own.

mod beside;
mod binaries;
mod build;
mod children;
mod launch;
mod list;
mod run;
mod selection;
mod workspace;
mod wrapper;

pub use binaries::TestBinary;
pub use build::Suite;
pub use launch::{RUNNER_COMMAND, report_launch};
pub use list::Case;
pub use run::RunOptions;
pub use selection::{CargoFlags, Filter, Part};
pub use workspace::Workspace;
pub use wrapper::wrap_rustc;
