//! Running `cargo test` to learn which test binaries there are, and how it would start each.

use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use cargo_metadata::{Artifact, Message, TargetKind};

use super::launch::{self, Launch};
use super::{CargoFlags, Workspace};
use crate::profile::TestKey;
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

/// `cargo` is a `cargo test` with the flags and settings of the build.
pub(super) fn find(
    mut cargo: Command,
    workspace: &Workspace,
    flags: &CargoFlags,
    _target_dir: &Path,
) -> Result<Vec<TestBinary>> {
    launch::set_runner(&mut cargo, flags.target.as_ref().unwrap_or(&workspace.host));
    let output = cargo.stdin(Stdio::null()).stderr(Stdio::inherit()).output().context("cannot run cargo")?;
    interrupt::check()?;
    ensure!(output.status.success(), "cargo could not build the tests; fix the error that it shows above");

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
    launches.into_iter().map(|launch| describe(workspace, &artifacts, launch)).collect()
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
