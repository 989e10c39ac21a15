//! Building a workspace's tests with debug info, apart from the user's own build cache.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use cargo_metadata::{Artifact, Message, TargetKind};

use super::launch::{self, Launch};
use super::workspace::tool;
use super::{CargoFlags, Workspace, wrapper};
use crate::profile::{Build, TestKey};
use crate::support::elf::Elf;
use crate::support::io::interrupt;

pub struct TestBinary {
    /// Its `name` is the target's, which is the entry's name for a binary without libtest.
    pub key: TestKey,
    pub is_libtest: bool,
    pub(super) launch: Launch,
}

impl TestBinary {
    pub fn path(&self) -> &Path {
        &self.launch.program
    }
}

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
        launch::set_runner(&mut cargo, &target);
        let output =
            cargo.stdin(Stdio::null()).stderr(Stdio::inherit()).output().context("cannot run cargo")?;
        interrupt::check()?;
        ensure!(
            output.status.success(),
            "cargo could not build the tests; fix the error that it shows above"
        );

        let (mut artifacts, mut launches) = (Vec::new(), Vec::new());
        for line in String::from_utf8_lossy(&output.stdout).lines() {
            launches.extend(Launch::from_line(line));
            if let Ok(Message::CompilerArtifact(artifact @ Artifact { executable: Some(_), .. })) =
                serde_json::from_str(line)
            {
                artifacts.push(artifact);
            }
        }
        ensure!(
            !launches.is_empty() || !artifacts.iter().any(|artifact| artifact.profile.test),
            "cargo ran the tests with the project's own runner; name the target with --target, so that it can be replaced"
        );
        let binaries = launches
            .into_iter()
            .map(|launch| describe(workspace, &artifacts, launch))
            .collect::<Result<_>>()?;
        let build = Build {
            toolchain: workspace.toolchain.clone(),
            target,
            profile: profile.to_owned(),
            features: flags.feature_flags(),
        };
        Ok(Self { root: workspace.root.clone(), build, binaries, is_narrowed: flags.narrows() })
    }
}

fn describe(workspace: &Workspace, artifacts: &[Artifact], launch: Launch) -> Result<TestBinary> {
    let is_it = |artifact: &&Artifact| {
        artifact
            .executable
            .as_ref()
            .is_some_and(|path| path.as_std_path().file_name() == launch.program.file_name())
    };
    let artifact = artifacts
        .iter()
        .find(is_it)
        .with_context(|| format!("cargo did not say how it built {}", launch.program.display()))?;
    let package = workspace.metadata.packages.iter().find(|package| package.id == artifact.package_id);
    let kind = match artifact.target.kind.first() {
        Some(kind @ (TargetKind::Bin | TargetKind::Test | TargetKind::Bench | TargetKind::Example)) => {
            kind.to_string()
        }
        _ => "lib".to_owned(),
    };
    let target = &artifact.target.name;
    let key = TestKey {
        package: Some(package.map_or_else(|| target.clone(), |package| package.name.to_string())),
        kind: Some(kind),
        binary: Some(target.clone()),
        name: target.clone(),
    };
    Ok(TestBinary { key, is_libtest: Elf::open(&launch.program)?.is_libtest(), launch })
}
