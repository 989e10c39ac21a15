//! Doctests, each compiled into a program of its own that is kept for the recorder.
//!
//! ```text
//! cargo test --doc ──> this program as rustdoc: reports its command line
//! the real rustdoc ──> this program as rustc (`compiler`): keeps the program, and hands back a stub
//! ```
//!
//! rustdoc thus finds, names and judges the doctests, and `results` reads what it says. `source`
//! gives a doctest the line numbers that it has in its file.

mod compiler;
mod results;
mod source;

use std::ffi::{OsStr, OsString};
use std::os::unix::fs::symlink;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::time::Duration;

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::launch::{self, Launch};
use super::workspace::tool;
use super::{Case, Filter, Workspace, untraced};
use crate::profile::TestKey;
use crate::support::harnesses::doctest;
use crate::support::io::{output, terminal};
use compiler::Toolchain;

/// The name of the link to this program that cargo takes for rustdoc.
const LINK: &str = "alloc-flame-rustdoc";
const CARGO_VARIABLE: &str = "RUSTDOC";
/// Holds the path of the real rustdoc.
const NEXT_VARIABLE: &str = "ALLOC_FLAME_RUSTDOC";

/// If this program was started as rustdoc or as a doctest's compiler, does that job.
pub fn stand_in() -> Option<Result<ExitCode>> {
    let mut arguments = std::env::args_os();
    let program = PathBuf::from(arguments.next()?);
    if program.ends_with(compiler::LINK) {
        return Some(compiler::run(program.parent()?, arguments.collect()));
    } else if !program.ends_with(LINK) {
        return None;
    }
    let arguments: Vec<OsString> = arguments.collect();
    if !arguments.iter().any(|word| word == "--test") {
        // This is not a test run but, for example, a build script's call, so the real rustdoc takes over.
        return Some(Err(Command::new(tool(NEXT_VARIABLE, "rustdoc")).args(arguments).exec().into()));
    }
    let launch = Launch::own(program.as_os_str(), arguments);
    Some(launch.and_then(|launch| launch.report()).map(|()| ExitCode::SUCCESS))
}

/// Takes every `FLAG VALUE` and `FLAG=VALUE` out of `arguments`, and returns the values.
fn take_values(arguments: &mut Vec<OsString>, flag: &str) -> Vec<OsString> {
    let (mut words, mut values) = (std::mem::take(arguments).into_iter(), Vec::new());
    while let Some(word) = words.next() {
        match word.to_str().and_then(|word| word.strip_prefix(flag)) {
            Some("") => values.extend(words.next()),
            Some(rest) if rest.starts_with('=') => values.push(rest[1..].into()),
            _ => arguments.push(word),
        }
    }
    values
}

/// Flags for rustdoc's libtest that select at least what `filter` does. rustdoc splits flags at spaces, so
/// only the longest word of each name is passed.
fn test_flags(filter: &Filter) -> Vec<&str> {
    let mut flags = vec!["-Zunstable-options", "--format=json", "--show-output"];
    flags.extend(match (filter.ignored, filter.include_ignored) {
        (true, _) => Some("--ignored"),
        (_, true) => Some("--include-ignored"),
        _ => None,
    });
    let longest_words = filter.names.iter().map(|name| {
        name.split_whitespace().filter(|word| !word.starts_with('-')).max_by_key(|word| word.len())
    });
    flags.extend(longest_words.collect::<Option<Vec<_>>>().unwrap_or_default());
    flags
}

pub struct Rustdoc {
    /// Holds the links and the compiled doctests.
    folder: TempDir,
    rustdoc: OsString,
    toolchain: Toolchain,
    /// A nightly toolchain checks the error codes of `compile_fail` doctests, while a stable one does not.
    is_nightly: bool,
    /// The variables that we set for cargo. A doctest is compiled with them, and runs without them.
    variables: Vec<OsString>,
}

impl Rustdoc {
    /// Makes this program the rustdoc of `cargo`.
    pub fn replace(cargo: &mut Command, workspace: &Workspace, target_dir: &Path) -> Result<Self> {
        output::create_dir(target_dir)?;
        let folder = tempfile::Builder::new().prefix("doctests-").tempdir_in(target_dir);
        let folder = folder.with_context(|| format!("cannot write to {}", target_dir.display()))?;
        let no_link = || {
            let folder = target_dir.display();
            format!("cannot make a link in {folder}; give --target-dir a folder that can hold links")
        };
        for link in [LINK, compiler::LINK] {
            symlink(std::env::current_exe()?, folder.path().join(link)).with_context(no_link)?;
        }
        let config = &workspace.config;
        let rustdoc = config.tool("rustdoc");
        cargo.env(CARGO_VARIABLE, folder.path().join(LINK)).env(NEXT_VARIABLE, &rustdoc);
        Ok(Self {
            folder,
            rustdoc,
            toolchain: Toolchain {
                rustc: config.tool("rustc"),
                minor_version: workspace.minor_version(),
                host: workspace.host.clone(),
            },
            is_nightly: workspace.toolchain.contains("-nightly"),
            variables: launch::changed_variables(cargo),
        })
    }

    /// The key of the library that a reported launch is for.
    pub fn key(launch: &Launch) -> TestKey {
        let text = |text: &OsStr| text.to_string_lossy().into_owned();
        let name = take_values(&mut launch.arguments.clone(), "--crate-name").pop().map(|name| text(&name));
        TestKey {
            package: launch.variable("CARGO_PKG_NAME").map(text),
            kind: Some(doctest::KIND.to_owned()),
            name: name.clone().unwrap_or_default(),
            binary: name,
        }
    }

    /// Has the real rustdoc compile the doctests of one library that `filter` may select.
    pub fn compile(&self, launch: &Launch, key: &TestKey, filter: &Filter) -> Result<Vec<Case>> {
        terminal::say(format_args!("compiling the doctests of {}", key.name));
        let mut each = launch.clone();
        each.restore_variables(&self.variables);
        let mut arguments = std::mem::take(&mut each.arguments);
        let runner_flags = ["--test-runtool", "--runtool", "--test-runtool-arg", "--runtool-arg"];
        each.runner = runner_flags.into_iter().flat_map(|flag| take_values(&mut arguments, flag)).collect();
        each.folder.extend(take_values(&mut arguments, "--test-run-directory"));
        // These flags ask for JSON diagnostics for cargo, which has already exited.
        ["--error-format", "--json"].into_iter().for_each(|flag| drop(take_values(&mut arguments, flag)));

        let mut rustdoc = launch.other_command(&self.rustdoc);
        rustdoc.args(arguments).env_remove("RUST_TEST_NOCAPTURE");
        rustdoc.args(test_flags(filter).into_iter().map(|flag| format!("--test-args={flag}")));
        compiler::replace(&mut rustdoc, launch, self.folder.path(), &self.toolchain)?;
        let printed = untraced::run(rustdoc, Duration::MAX)
            .with_context(|| format!("cannot run {}; install it with Rust", self.rustdoc.display()))?;
        let checks_codes = self.is_nightly || launch.variable("RUSTC_BOOTSTRAP").is_some_and(|it| it == "1");
        let (stdout, stderr) = printed.map(|it| (it.stdout, it.stderr)).unwrap_or_default();
        results::cases(&stdout, key, &each, self.folder.path(), checks_codes, filter.ignored)?.with_context(
            || format!("rustdoc could not test {}; check that `cargo test --doc` works:\n{stderr}", key.name),
        )
    }
}
