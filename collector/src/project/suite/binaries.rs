//! Running `cargo test` to learn which test binaries there are, and how it would start each.

use std::fmt;
use std::path::Path;
use std::process::{Command, Output, Stdio};
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, ensure};
use cargo_metadata::{Artifact, Message};

use super::doctests::Rustdoc;
use super::freshness::Freshness;
use super::harness::Harness;
use super::launch::{self, Launch};
use super::runners::Runners;
use super::{CargoFlags, Case, Unit, Workspace, units};
use crate::profile::TestKey;
use crate::support::elf::Elf;
use crate::support::io::{interrupt, terminal};

/// Where a target's tests are.
pub(super) enum TestSource {
    Executable(Harness),
    /// In doctests, which are not compiled yet. The binary's `launch` is then that of rustdoc.
    Documentation(Arc<Rustdoc>),
}

pub struct TestBinary {
    /// Its `name` is the target's, which also names the one entry of a binary that lists no tests.
    pub key: TestKey,
    pub(super) source: TestSource,
    pub(super) launch: Arc<Launch>,
    /// Cached, since listing may run a whole program or compile doctests.
    pub(super) cases: OnceLock<Vec<Case>>,
}

impl TestBinary {
    fn new(key: TestKey, source: TestSource, launch: Launch) -> Self {
        Self { key, source, launch: Arc::new(launch), cases: OnceLock::new() }
    }

    pub fn path(&self) -> &Path {
        &self.launch.program
    }
}

/// Runs `cargo`, a `cargo test` command with the build's flags and settings, and returns its test binaries
/// and the units that they were built from.
pub(super) fn find(
    mut cargo: Command,
    workspace: &Workspace,
    flags: &CargoFlags,
    target_dir: &Path,
) -> Result<(Vec<TestBinary>, Vec<Unit>)> {
    let freshness = Freshness::lock(target_dir)?;
    if flags.doc {
        let rustdoc = Arc::new(Rustdoc::replace(&mut cargo, workspace, target_dir)?);
        let binary = |launch: Launch| {
            let key = Rustdoc::key(&launch);
            TestBinary::new(key, TestSource::Documentation(Arc::clone(&rustdoc)), launch)
        };
        let Built { launches, units, .. } = run(&mut cargo, workspace, flags, &freshness)?;
        return Ok((launches.into_iter().map(binary).collect(), units));
    }
    let runners = Runners::find(workspace, flags)?;
    runners.replace(&mut cargo);
    let Built { artifacts, launches, units } = run(&mut cargo, workspace, flags, &freshness)?;
    ensure!(
        !launches.is_empty() || !artifacts.iter().any(|artifact| artifact.profile.test),
        "cargo ran the tests by itself; name the target with --target, so that its runner can be replaced"
    );
    if flags.has_default_targets() && has_examples(workspace) {
        build_examples(&cargo, flags)?;
    }
    let binary = |mut launch: Launch| {
        runners.restore(&mut launch);
        launch.restore_variables(&launch::changed_variables(&cargo));
        describe(workspace, &artifacts, launch)
    };
    Ok((launches.into_iter().map(binary).collect::<Result<_>>()?, units))
}

/// Cargo could not build the tests.
#[derive(Debug)]
pub struct BuildFailure {
    /// Cargo got as far as compiling, so the cause lies in the sources and not, for example, in the network.
    pub has_compiled: bool,
    /// The first error, if cargo's messages were hidden.
    error: Option<String>,
}

impl BuildFailure {
    fn of(output: &Output) -> Self {
        let mut messages = Message::parse_stream(&output.stdout[..]);
        let stderr = String::from_utf8_lossy(&output.stderr);
        Self {
            has_compiled: messages.any(|it| matches!(it, Ok(Message::BuildFinished(_)))),
            error: stderr.lines().find(|line| line.starts_with("error")).map(str::to_owned),
        }
    }
}

impl fmt::Display for BuildFailure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(
            self.error
                .as_deref()
                .unwrap_or("cargo could not build the tests; fix the error that it shows above"),
        )
    }
}

impl std::error::Error for BuildFailure {}

/// Where cargo's progress and errors go.
fn messages(flags: &CargoFlags) -> Stdio {
    if flags.is_quiet { Stdio::piped() } else { Stdio::inherit() }
}

struct Built {
    /// The executables that cargo built.
    artifacts: Vec<Artifact>,
    /// What our stand-in runner printed.
    launches: Vec<Launch>,
    units: Vec<Unit>,
}

fn run(
    cargo: &mut Command,
    workspace: &Workspace,
    flags: &CargoFlags,
    freshness: &Freshness,
) -> Result<Built> {
    let mut build = || {
        let output =
            cargo.stdin(Stdio::null()).stderr(messages(flags)).output().context("cannot run cargo")?;
        let units = Unit::all(&String::from_utf8_lossy(&output.stdout), &workspace.root);
        let was_stale = freshness.discard_stale(&units)?;
        interrupt::check()?;
        anyhow::Ok((output, units, was_stale))
    };
    let (mut output, mut units, was_stale) = build()?;
    if was_stale {
        if !flags.is_quiet {
            terminal::say(
                "building again, since the existing build may be of another folder or other sources",
            );
        }
        (output, units, _) = build()?;
    }
    if !output.status.success() {
        return Err(BuildFailure::of(&output).into());
    }

    let (mut artifacts, mut launches) = (Vec::new(), Vec::new());
    for line in String::from_utf8_lossy(&output.stdout).lines() {
        launches.extend(Launch::from_line(line));
        if let Ok(Message::CompilerArtifact(artifact @ Artifact { executable: Some(_), .. })) =
            serde_json::from_str(line)
        {
            artifacts.push(artifact);
        }
    }
    Ok(Built { artifacts, launches, units })
}

fn has_examples(workspace: &Workspace) -> bool {
    workspace.metadata.packages.iter().flat_map(|package| &package.targets).any(|target| target.is_example())
}

/// Builds the examples as a plain `cargo test` does, since tests may run them. Our `--tests` flag skips them.
fn build_examples(tests: &Command, flags: &CargoFlags) -> Result<()> {
    let mut cargo = Command::new(tests.get_program());
    let is_kept = |word: &&std::ffi::OsStr| {
        *word != "--tests" && !word.as_encoded_bytes().starts_with(b"--message-format")
    };
    // JSON output is discarded, which keeps cargo from showing the same warnings twice.
    cargo.args(tests.get_args().filter(is_kept)).args(["--no-run", "--message-format=json"]);
    for (name, value) in tests.get_envs() {
        match value {
            Some(value) => cargo.env(name, value),
            None => cargo.env_remove(name),
        };
    }
    if let Some(folder) = tests.get_current_dir() {
        cargo.current_dir(folder);
    }
    cargo.stdin(Stdio::null()).stdout(Stdio::null()).stderr(messages(flags));
    let status = cargo.output().context("cannot run cargo")?.status;
    interrupt::check()?;
    if !status.success() && !flags.is_quiet {
        terminal::warn("an example does not build, so a test that runs it will fail; `cargo test` shows why");
    }
    Ok(())
}

fn describe(workspace: &Workspace, artifacts: &[Artifact], launch: Launch) -> Result<TestBinary> {
    let is_it = |artifact: &&Artifact| {
        let path = artifact.executable.as_ref();
        path.is_some_and(|path| path.as_std_path().file_name() == launch.program.file_name())
    };
    let artifact = artifacts
        .iter()
        .find(is_it)
        .with_context(|| format!("cargo did not say how it built {}", launch.program.display()))?;
    let package = workspace.metadata.packages.iter().find(|package| package.id == artifact.package_id);
    let target = &artifact.target.name;
    let key = TestKey {
        package: Some(package.map_or_else(|| target.clone(), |package| package.name.to_string())),
        kind: Some(units::kind(artifact)),
        binary: Some(target.clone()),
        name: target.clone(),
    };
    let harness = Harness::of(&Elf::open(&launch.program)?);
    Ok(TestBinary::new(key, TestSource::Executable(harness), launch))
}
