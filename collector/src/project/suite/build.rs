//! Building a workspace's tests with debug info, apart from the user's own build cache.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use super::workspace::tool;
use super::{CargoFlags, TestBinary, Workspace, binaries, wrapper};
use crate::profile::Build;

pub struct Suite {
    pub root: PathBuf,
    pub build: Build,
    pub binaries: Vec<TestBinary>,
    /// The flags left out packages or targets.
    pub(super) is_narrowed: bool,
}

impl Suite {
    /// Builds into `target_dir`. Cargo's progress and errors go to stderr.
    pub fn build(workspace: &Workspace, flags: &CargoFlags, target_dir: &Path) -> Result<Self> {
        let mut cargo = Command::new(tool("CARGO", "cargo"));
        cargo.current_dir(&workspace.folder).args(["test", "--message-format=json-render-diagnostics"]);
        cargo.args(flags.to_arguments()).arg("--target-dir").arg(target_dir);
        if let Some(path) = &flags.manifest_path {
            cargo.arg("--manifest-path").arg(path);
        }
        // `limited` is the least that has the full names of inlined functions.
        let profile = flags.profile_name();
        for setting in ["debug='limited'", "strip='none'", "package.'*'.debug='limited'"] {
            cargo.arg("--config").arg(format!("profile.{profile}.{setting}"));
        }
        let target = flags.target.clone().unwrap_or_else(|| workspace.host.clone());
        wrapper::set_wrapper(&mut cargo, &workspace.toolchain, target_dir)?;
        let binaries = binaries::find(cargo, workspace, flags, target_dir)?;
        let build = Build {
            toolchain: workspace.toolchain.clone(),
            target,
            profile: profile.to_owned(),
            features: flags.feature_flags(),
        };
        Ok(Self { root: workspace.root.clone(), build, binaries, is_narrowed: flags.narrows() })
    }
}
