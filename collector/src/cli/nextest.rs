//! `alloc-flame nextest`.

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::{Arg, Args as _, Command};

use super::suite_flags::{Judging, Recording, Reports, Schedule};
use super::test::{self, Job};
use crate::project::suite::CargoFlags;

/// Like `test`, with cargo-nextest and its configuration deciding which tests run and when
#[derive(clap::Args)]
#[command(override_usage = "alloc-flame nextest [OPTIONS] [ARGUMENTS OF `cargo nextest run`]")]
#[command(mut_arg("profile", |flag| flag.long("cargo-profile")), mut_arg("doc", |flag| flag.hide(true)))]
#[command(after_help = "\
Every other argument goes to `cargo nextest run`, such as filters, --profile, --retries and --partition.

Examples:
  alloc-flame nextest
  alloc-flame nextest --workspace -P ci -E 'package(parser)'
  alloc-flame nextest --base main")]
pub struct Args {
    #[command(flatten)]
    recording: Recording,
    #[command(flatten)]
    reports: Reports,
    #[command(flatten)]
    judging: Judging,
    #[command(flatten)]
    cargo: CargoFlags,
    #[arg(last = true, hide = true)]
    for_nextest: Vec<String>,
}

/// The flag of this command that `word` names, and whether `word` also holds its value.
fn own_flag<'a>(command: &'a Command, word: &str) -> Option<(&'a Arg, bool)> {
    let mut flags = command.get_arguments();
    if let Some(long) = word.strip_prefix("--") {
        let name = long.split('=').next()?;
        let is_it = |it: &&Arg| {
            it.get_long().into_iter().chain(it.get_all_aliases().unwrap_or_default()).any(|it| it == name)
        };
        return Some((flags.find(is_it)?, name != long));
    }
    let mut letters = word.strip_prefix('-')?.chars();
    let short = letters.next()?;
    Some((flags.find(|it| it.get_short() == Some(short))?, letters.next().is_some()))
}

/// Puts this command's own flags first, and the rest after a `--`. Users may give them in any order, as they
/// would to nextest, and nextest has too many flags to declare them here.
pub fn sort_arguments(words: Vec<OsString>) -> Vec<OsString> {
    let mut command = Args::augment_args(Command::new("nextest"));
    command.build();
    let (mut own, mut others, mut words) = (Vec::new(), Vec::new(), words.into_iter().peekable());
    // nextest would take this word for a filter.
    words.next_if(|word| word == "run");
    while let Some(word) = words.next_if(|word| word != "--") {
        match own_flag(&command, &word.to_string_lossy()) {
            Some((flag, has_value)) => {
                let value = words.next_if(|_| flag.get_action().takes_values() && !has_value);
                own.extend([word].into_iter().chain(value));
            }
            None => others.push(word),
        }
    }
    own.into_iter().chain(["--".into()]).chain(others).chain(words).collect()
}

pub fn run(Args { recording, reports, judging, mut cargo, for_nextest }: Args) -> Result<ExitCode> {
    ensure!(!cargo.doc, "nextest cannot run doctests; use `alloc-flame test --doc`");
    cargo.nextest = Some(for_nextest);
    test::profile(Job {
        recording,
        reports,
        judging,
        schedule: Schedule::of_nextest(),
        partition: None,
        cargo,
    })
}

#[test]
fn own_flags_are_told_from_those_of_nextest() {
    let sorted = |line: &str| sort_arguments(line.split(' ').map(Into::into).collect()).join(" ".as_ref());
    assert_eq!(
        sorted("run parse --profile ci -pcore --base main -j2 --all -E test(a) --top=3 -r -- --exact --lib"),
        "-pcore --base main --all --top=3 -r -- parse --profile ci -j2 -E test(a) -- --exact --lib"
    );
    assert_eq!(sorted("--cargo-profile fast -h"), "--cargo-profile fast -h --");
}
