//! The command line of `cargo nextest run`, for the user's own run and for a review's further runs.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::AtomicBool;

use anyhow::{Context, Result, bail, ensure};

use crate::project::suite::runners::Runners;
use crate::project::suite::workspace::tool;
use crate::project::suite::{CargoFlags, Case, Part, Workspace};
use crate::support::io::child::{copy_of, variables_of};
use crate::support::io::output;

/// The flags that would keep a further run from running the tests that it is for. Each says whether it has a value.
const FOR_FIRST_RUN: [(&str, bool); 9] = [
    ("--partition", true),
    ("--rerun", true),
    ("-R", true),
    ("--no-tests", true),
    ("--max-fail", true),
    ("--fail-fast", false),
    ("--ff", false),
    ("--no-fail-fast", false),
    ("--nff", false),
];
const JOBS: [(&str, bool); 3] = [("--test-threads", true), ("--jobs", true), ("-j", true)];
/// More tests than this are not named on the command line. The server then turns the others away.
const MOST_NAMES: usize = 2000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Turn {
    /// The run that the user asked for.
    First,
    /// A run that a review needs: of the base, or of some tests again.
    Further { is_serial: bool },
}

pub struct Nextest {
    /// The command without the user's arguments. Its flags make it find the suite already built.
    command: Command,
    /// The user's arguments before their `--`, and after it.
    flags: Vec<String>,
    after_dashes: Vec<String>,
    pub(super) runners: Runners,
    /// nextest has called the user's own run a failure. It can do so where each test passed, as for one that leaks.
    pub has_failed: AtomicBool,
}

/// The workspace's configuration for nextest, if it has one.
pub fn config_file(root: &Path) -> Option<PathBuf> {
    Some(root.join(".config/nextest.toml")).filter(|path| path.exists())
}

/// The value of the long flag `name` among `words`.
fn value_of<'a>(words: &'a [String], name: &str) -> Option<&'a str> {
    let value = |(at, word): (usize, &'a String)| match word.strip_prefix(name)? {
        "" => words.get(at + 1).map(String::as_str),
        rest => rest.strip_prefix('='),
    };
    words.iter().enumerate().find_map(value)
}

fn without(words: &[String], flags: &[(&str, bool)]) -> Vec<String> {
    let (mut kept, mut words) = (Vec::new(), words.iter());
    while let Some(word) = words.next() {
        let is_it = |(name, _): &&(&str, bool)| {
            word.strip_prefix(name)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with('=') || name.len() == 2)
        };
        match flags.iter().find(is_it) {
            Some(&(name, true)) if word == name => _ = words.next(),
            Some(_) => {}
            None => kept.push(word.clone()),
        }
    }
    kept
}

/// Fails if a wrapper script would run tests past the recorder. A file that cannot be read is left for nextest.
fn check_wrappers(path: &Path) -> Result<()> {
    let config = std::fs::read(path).ok().and_then(|bytes| toml::from_slice::<toml::Table>(&bytes).ok());
    let wrappers = config.as_ref().and_then(|config| config.get("scripts")?.get("wrapper")?.as_table());
    for (name, wrapper) in wrappers.into_iter().flatten() {
        ensure!(
            wrapper.get("target-runner").and_then(toml::Value::as_str) == Some("around-wrapper"),
            "{}: tests under the wrapper script `{name}` cannot be recorded; give it `target-runner = \"around-wrapper\"`",
            path.display()
        );
    }
    Ok(())
}

impl Nextest {
    /// `settings` is a cargo command that has only the variables and flags that the build adds to `flags`.
    /// Returns `None` unless `flags` ask for nextest.
    pub fn new(workspace: &Workspace, flags: &CargoFlags, settings: &Command) -> Result<Option<Self>> {
        let Some(words) = &flags.nextest else { return Ok(None) };
        let mut command = Command::new(tool("CARGO", "cargo"));
        command.current_dir(&workspace.folder).arg("nextest");
        if !copy_of(&command).arg("--version").output().is_ok_and(|it| it.status.success()) {
            bail!(
                "cannot run `cargo nextest`; install it with `cargo install --locked cargo-nextest`, or use `alloc-flame test`"
            );
        }
        command.args(["run", "--cargo-quiet"]).args(flags.for_nextest()).args(settings.get_args());
        command.envs(variables_of(settings));

        let (own, rest) = words.split_at(words.iter().position(|word| word == "--").unwrap_or(words.len()));
        ensure!(
            !own.iter().any(|word| word.starts_with("--stress")),
            "a profile holds each test once; use --runs N to repeat them"
        );
        let config = value_of(own, "--config-file").map(|path| workspace.folder.join(path));
        config.or_else(|| config_file(&workspace.root)).map(|path| check_wrappers(&path)).transpose()?;
        Ok(Some(Self {
            command,
            flags: own.to_vec(),
            after_dashes: rest.iter().skip(1).cloned().collect(),
            runners: Runners::find(workspace, flags)?,
            has_failed: AtomicBool::new(false),
        }))
    }

    /// The part of the suite that `--partition` selects, whichever way it splits the tests.
    pub fn partition(&self) -> Option<Part> {
        value_of(&self.flags, "--partition")?.split_once(':')?.1.parse().ok()
    }

    fn with_arguments(&self, flags: &[String], after_dashes: &[String]) -> Command {
        let mut command = copy_of(&self.command);
        self.runners.replace(&mut command);
        command.args(flags).arg("--").args(after_dashes);
        command
    }

    /// The run that the user asked for, with nextest's own output.
    pub(super) fn first_run(&self) -> Command {
        let mut command = self.with_arguments(&self.flags, &self.after_dashes);
        command.stdin(Stdio::inherit()).stdout(Stdio::inherit()).stderr(Stdio::inherit());
        command
    }

    /// A run of all of `cases`, even if one fails. Its files go to `scratch`, so that they replace none of the
    /// first run's, such as a JUnit report.
    pub(super) fn further_run(&self, cases: &[&Case], is_serial: bool, scratch: &Path) -> Result<Command> {
        let mut flags = without(&self.flags, &FOR_FIRST_RUN);
        if is_serial {
            flags = [without(&flags, &JOBS), vec!["--test-threads=1".into()]].concat();
        }
        let (config, store) =
            (scratch.join("nextest.toml"), scratch.to_str().context("TMPDIR is not UTF-8; change it")?);
        output::write_file(&config, format!("store.dir = {}\n", toml::Value::from(store)).as_bytes())?;
        flags.extend(["--no-fail-fast", "--no-tests=pass"].map(String::from));
        flags.push(format!("--tool-config-file=alloc-flame:{}", config.display()));

        let names = BTreeSet::from_iter(cases.iter().map(|case| case.key.name.clone()));
        let mut after_dashes = self.after_dashes.clone();
        if names.len() <= MOST_NAMES && !names.iter().any(|name| name.starts_with('-')) {
            after_dashes.retain(|word| word != "--exact");
            after_dashes.extend(["--exact".to_owned()].into_iter().chain(names));
        }
        Ok(self.with_arguments(&flags, &after_dashes))
    }
}

#[test]
fn flags_are_found_and_removed_with_their_values() {
    let words = |line: &str| Vec::from_iter(line.split(' ').map(str::to_owned));
    let given = words("--partition hash:1/2 a --ff --max-fail=3 --fail-faster -j4 -j 2 b");
    assert_eq!(without(&given, &FOR_FIRST_RUN), words("a --fail-faster -j4 -j 2 b"));
    assert_eq!(without(&given[4..], &JOBS), words("--max-fail=3 --fail-faster b"));
    assert_eq!(
        ["--partition", "--max-fail", "--max"].map(|it| value_of(&given, it)),
        [Some("hash:1/2"), Some("3"), None]
    );
}
