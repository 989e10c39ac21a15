//! The runners that a project gives cargo. This program takes their place while cargo runs, to
//! learn each [`Launch`], and then starts every test through them.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::process::Command;

use anyhow::Result;

use super::cargo_config;
use super::launch::Launch;
use super::{CargoFlags, Workspace};
use crate::support::procfs;

pub const RUNNER_COMMAND: &str = "__runner";

/// The stand-in runner. `words` are the name of the target's runner variable, and then the test's command.
pub fn report_launch(words: &[OsString]) -> Result<()> {
    let [variable, program, ..] = words else { anyhow::bail!("only cargo runs `{RUNNER_COMMAND}`") };
    Launch::own(program, vec![variable.clone()])?.report()
}

/// Whether a variable is one that [`Runners::replace`] has set.
pub fn is_stand_in(name: &OsStr, value: &OsStr) -> bool {
    value.to_string_lossy().ends_with(&format!(" {RUNNER_COMMAND} {}", name.display()))
}

/// Maps each target's runner variable to the runner's command, which is empty if the target has none.
pub struct Runners(BTreeMap<String, Vec<OsString>>);

impl Runners {
    pub fn find(workspace: &Workspace, flags: &CargoFlags) -> Result<Self> {
        let config = &workspace.config;
        let mut targets = flags.target.clone().map_or_else(|| config.targets(), |target| vec![target]);
        // A proc-macro's tests run on the host, whatever the target.
        targets.retain(|target| target != "host-tuple");
        targets.push(workspace.host.clone());
        let runner = |target: &String| {
            let name =
                target.strip_suffix(".json").and_then(|path| path.rsplit('/').next()).unwrap_or(target);
            Ok((cargo_config::variable(&["target", name, "runner"]), config.runner(target, name)?))
        };
        targets.iter().map(runner).collect::<Result<_>>().map(Self)
    }

    /// Makes this program each target's runner. The variable takes precedence over all configuration files.
    pub fn replace(&self, cargo: &mut Command) {
        // Cargo splits a runner at spaces, and this path has none.
        let program = procfs::executable(std::process::id());
        for variable in self.0.keys() {
            cargo.env(variable, format!("{} {RUNNER_COMMAND} {variable}", program.display()));
        }
    }

    /// Gives a reported launch the runner that it would have had without [`Runners::replace`].
    pub fn restore(&self, launch: &mut Launch) {
        launch.runner = self.of(&launch.arguments.pop().unwrap_or_default());
    }

    /// The project's own runner for the target that has this variable.
    pub fn of(&self, variable: &OsStr) -> Vec<OsString> {
        variable.to_str().and_then(|name| self.0.get(name)).cloned().unwrap_or_default()
    }

    pub fn variables(&self) -> impl Iterator<Item = OsString> {
        self.0.keys().map(OsString::from)
    }
}
