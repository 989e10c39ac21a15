//! The folder and environment that cargo gives a test binary.
//!
//! They depend on the manifest, build scripts and cargo's configuration. So cargo is asked to run
//! the tests with this program as its runner, which only reports what it was given.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::support::io::output;
use crate::support::procfs;

pub const RUNNER_COMMAND: &str = "__runner";
/// Starts the runner's line among cargo's own messages.
const PREFIX: &str = "alloc-flame-launch ";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Launch {
    pub program: PathBuf,
    folder: PathBuf,
    environment: Vec<(OsString, OsString)>,
}

pub fn report_launch(program: &OsStr) -> Result<()> {
    let is_ours = |value: &OsString| value.as_encoded_bytes().ends_with(RUNNER_COMMAND.as_bytes());
    let environment = std::env::vars_os().filter(|(_, value)| !is_ours(value)).collect();
    let launch =
        Launch { program: std::path::absolute(program)?, folder: std::env::current_dir()?, environment };
    output::emit(None, format!("\n{PREFIX}{}\n", serde_json::to_string(&launch)?).as_bytes())
}

/// Makes this program the runner of `cargo`, in place of any that the project sets for `triple`.
pub fn set_runner(cargo: &mut Command, triple: &str) {
    // Cargo splits a runner at spaces, and this path has none.
    let runner = format!("{} {RUNNER_COMMAND}", procfs::executable(std::process::id()).display());
    cargo.env(format!("CARGO_TARGET_{}_RUNNER", triple.to_uppercase().replace(['-', '.'], "_")), &runner);
    // For a target that only cargo's configuration names.
    cargo.arg("--config").arg(format!("target.'cfg(all())'.runner='{runner}'"));
}

impl Launch {
    pub fn from_line(line: &str) -> Option<Self> {
        serde_json::from_str(line.strip_prefix(PREFIX)?).ok()
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command
            .current_dir(&self.folder)
            .env_clear()
            .envs(self.environment.iter().map(|(name, value)| (name, value)));
        // Printing or capturing a backtrace makes many thousands of allocations.
        command.env("RUST_BACKTRACE", "0").env_remove("RUST_LIB_BACKTRACE");
        command
    }
}
