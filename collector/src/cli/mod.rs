//! The command line: one file per command, each only wiring stages together.

mod accept;
mod advise;
mod check;
mod collect;
mod diff;
mod doctor;
mod duration;
mod exit;
mod github;
mod guard;
mod help;
mod init;
mod latest_profile;
mod log;
mod manual;
mod merge;
mod nextest;
mod probes;
mod render;
mod running_profile;
mod selection;
mod sites;
mod size;
mod suite_flags;
mod test;
mod test_output;
mod track;
mod why;

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::collect::kernel;
use crate::project::suite;
use crate::support::io::{pipeline, terminal};

/// Shows where each Rust test allocates, and what a pull request changed
#[derive(Parser)]
#[command(name = "alloc-flame", version, max_term_width = 110)]
#[command(after_help = "\
Examples:
  alloc-flame test                 Profile every test of the crate in this folder
  alloc-flame test --base main     Show what this branch changed

Exit status: 0 done; 1 a test or traced command failed, a budget was broken, or --guard found an error; 2 the job could not be done.")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Test(Box<test::Args>),
    Nextest(Box<nextest::Args>),
    Collect(collect::Args),
    Render(render::Args),
    Sites(sites::Args),
    Advise(advise::Args),
    Why(why::Args),
    Diff(diff::Args),
    Log(Box<log::Args>),
    Check(check::Args),
    Init(init::Args),
    Accept(accept::Args),
    Merge(merge::Args),
    Probes(probes::Args),
    Track(track::Args),
    Doctor(doctor::Args),
    Github(github::Args),
    Completions(manual::Completions),
    Man(manual::Man),
    /// What cargo runs in place of each test binary
    #[command(hide = true, name = suite::RUNNER_COMMAND)]
    Runner {
        #[arg(allow_hyphen_values = true, trailing_var_arg = true, required = true)]
        command: Vec<OsString>,
    },
    // This is the part of the kernel backends that runs as root.
    #[command(hide = true, name = kernel::HELPER_COMMAND)]
    Helper,
}

fn run(command: Command) -> Result<ExitCode> {
    match command {
        Command::Test(args) => test::run(*args),
        Command::Nextest(args) => nextest::run(*args),
        Command::Collect(args) => collect::run(args),
        Command::Probes(args) => probes::run(args),
        Command::Doctor(args) => doctor::run(args),
        Command::Helper => kernel::serve().map(|()| ExitCode::SUCCESS),
        Command::Runner { command } => suite::report_launch(&command).map(|()| ExitCode::SUCCESS),
        Command::Render(args) => render::run(args),
        Command::Sites(args) => sites::run(args),
        Command::Advise(args) => advise::run(args),
        Command::Why(args) => why::run(args),
        Command::Diff(args) => diff::run(args),
        Command::Log(args) => log::run(*args),
        Command::Check(args) => check::run(args),
        Command::Init(args) => init::run(args),
        Command::Accept(args) => accept::run(args),
        Command::Merge(args) => merge::run(args),
        Command::Track(args) => track::run(args),
        Command::Github(args) => github::run(args),
        Command::Completions(args) => manual::completions(args, Cli::command()),
        Command::Man(args) => manual::man(args, help::grouped(Cli::command())),
    }
}

/// `cargo alloc-flame ARGS` means `alloc-flame test ARGS`, unless `ARGS` names a command.
fn arguments() -> Vec<OsString> {
    let mut arguments: Vec<OsString> = std::env::args_os().collect();
    if arguments.get(1).is_some_and(|first| first == "alloc-flame") {
        let is_top_level = |word: &OsString| {
            Cli::command().find_subcommand(word).is_some()
                || ["help", "--version", "-V"].iter().any(|w| word == w)
        };
        if arguments.get(2).is_some_and(is_top_level) {
            arguments.remove(1);
        } else {
            arguments[1] = "test".into();
        }
    }
    if arguments.get(1).is_some_and(|first| first == "nextest") {
        let rest = arguments.split_off(2);
        arguments.extend(nextest::sort_arguments(rest));
    }
    arguments
}

fn parse() -> Cli {
    let matches = help::grouped(Cli::command()).get_matches_from(arguments());
    Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
}

pub fn main() -> ExitCode {
    // SAFETY: no other thread exists yet, because this is the first thing that the program does.
    unsafe { crate::support::stack_size::keep_default() };
    // Cargo and rustdoc start this program in place of rustc or rustdoc, and nextest in place of a test.
    let as_tool = suite::wrap_rustc().map(Err).or_else(suite::stand_in).or_else(suite::stand_in_for_test);
    let result = as_tool.unwrap_or_else(|| run(parse().command));
    result.unwrap_or_else(|error| {
        let is_explained = pipeline::fail();
        if !is_explained {
            terminal::error(format_args!("{error:#}"));
        }
        ExitCode::from(exit::UNABLE)
    })
}
