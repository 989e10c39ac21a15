//! Building a workspace's tests with debug info, apart from the user's own build cache.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};

use anyhow::Result;

use super::nextest::Nextest;
use super::workspace::tool;
use super::{CargoFlags, TestBinary, Unit, Workspace, binaries, units, wrapper};
use crate::collect::symbolize::Symbols;
use crate::collect::symbolize::source::Compiled;
use crate::profile::Build;
use crate::support::io::child;

/// The first minor version of cargo that accepts names, and not only numbers, for `debug`.
const HAS_NAMED_LEVELS: u32 = 71;

pub struct Suite {
    pub root: PathBuf,
    pub build: Build,
    pub binaries: Vec<TestBinary>,
    /// What the build read of the packages that were not downloaded.
    pub units: Vec<Unit>,
    pub(super) compiled: Arc<Compiled>,
    /// What has been read of the binaries and their sources, for all runs.
    pub(super) symbols: OnceLock<Symbols>,
    /// The flags left out packages or targets.
    pub(super) is_narrowed: bool,
    pub(super) target_dir: PathBuf,
    pub(super) is_quiet: bool,
    /// Set if nextest is to run the tests.
    pub(super) nextest: Option<Nextest>,
}

impl Suite {
    /// A cargo command without a subcommand, with what this build adds to the user's flags.
    fn settings(workspace: &Workspace, flags: &CargoFlags, target_dir: &Path) -> Result<Command> {
        let mut cargo = Command::new(tool("CARGO", "cargo"));
        cargo.arg("--target-dir").arg(target_dir);
        if let Some(path) = &flags.manifest_path {
            cargo.arg("--manifest-path").arg(path);
        }
        // Colour codes would hide which of its lines is an error.
        cargo.args(flags.is_quiet.then_some("--color=never"));
        // The wrapper adds Rust's debug info. The profile is set too, for build scripts that compile C.
        let profile = flags.profile_name();
        let level = if workspace.minor_version() >= HAS_NAMED_LEVELS { "'limited'" } else { "1" };
        let own = if flags.needs_fields { "2" } else { level };
        for setting in [format!("debug={own}"), "strip='none'".into(), format!("package.'*'.debug={level}")] {
            cargo.arg("--config").arg(format!("profile.{profile}.{setting}"));
        }
        // A configured `build-dir` would otherwise be shared with the user's own builds.
        if workspace.config.has(&["build", "build-dir"]) {
            wrapper::set_path(&mut cargo, "build.build-dir", target_dir)?;
        }
        wrapper::set_wrapper(&mut cargo, workspace, flags, target_dir)?;
        Ok(cargo)
    }

    /// Builds into `target_dir`. Cargo's progress and errors go to stderr.
    pub fn build(workspace: &Workspace, flags: &CargoFlags, target_dir: &Path) -> Result<Self> {
        let settings = Self::settings(workspace, flags, target_dir)?;
        let nextest = Nextest::new(workspace, flags, &settings)?;
        let mut cargo = Command::new(settings.get_program());
        cargo.current_dir(&workspace.folder).args(["test", "--message-format=json-render-diagnostics"]);
        cargo.args(flags.to_arguments()).args(settings.get_args()).envs(child::variables_of(&settings));
        let (binaries, units) = binaries::find(cargo, workspace, flags, target_dir)?;
        let compiled = Arc::new(units::compiled(&units, workspace));
        let build = Build {
            toolchain: workspace.toolchain.clone(),
            target: flags.target.clone().unwrap_or_else(|| workspace.host.clone()),
            profile: flags.profile_name().to_owned(),
            features: flags.feature_flags(),
        };
        let (root, target_dir) = (workspace.root.clone(), target_dir.to_owned());
        Ok(Self {
            root,
            build,
            binaries,
            units,
            compiled,
            symbols: OnceLock::new(),
            is_narrowed: flags.narrows(),
            target_dir,
            nextest,
            is_quiet: flags.is_quiet,
        })
    }

    /// Whether nextest has called the run a failure, which it can do where each test passed.
    pub fn has_failed_under_nextest(&self) -> bool {
        self.nextest.as_ref().is_some_and(|nextest| nextest.has_failed.load(Ordering::SeqCst))
    }

    /// Frees the debug info that was kept for further runs.
    pub fn forget_debug_info(&self) {
        for (symbols, binary) in self.symbols.get().into_iter().cycle().zip(&self.binaries) {
            symbols.forget(binary.path());
        }
    }
}
