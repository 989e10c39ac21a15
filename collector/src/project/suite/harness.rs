//! The kinds of test binary, and the command line on which each runs one case.

use std::process::Command;

use super::launch::Launch;
use crate::support::elf::Elf;
use crate::support::harnesses::{criterion, divan, doctest, mimic};

/// criterion lists a longer name cut, with this at its end.
const CRITERION_CUT: &str = "...";
/// Ends libtest's line for a test that passed.
const PASSED: &str = " ... ok";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Harness {
    Libtest,
    Mimic,
    Criterion,
    Divan,
    /// Any other that reads its arguments, and so may know libtest's.
    Custom,
    /// A program that is one test.
    None,
    /// A doctest's `main`.
    Doctest,
}

/// What a harness says that it did, once it has ended without a failure.
#[derive(Debug, PartialEq, Eq)]
pub enum Claim {
    RanIt,
    IgnoredIt,
    /// It ran this many cases, and not one.
    Ran(usize),
}

/// Whether a function has `part` in its mangled name. One that is always inlined has it only in the debug info.
fn has_function(elf: &Elf, part: &str) -> bool {
    elf.has_symbol_with(part) || elf.section_holds(".debug_str", part)
}

pub fn mentions_list(elf: &Elf) -> bool {
    // An optimiser puts the flag into the code, in pieces of four bytes.
    [".rodata", ".text"].iter().any(|it| elf.section_holds(it, "--li") || elf.section_holds(it, "terse"))
}

/// A program that is asked for its list and knows no such thing runs whole, so this spares most that run.
fn may_read_arguments(elf: &Elf) -> bool {
    ["3std3env4args", "3std3env7args_os"].iter().any(|part| elf.has_symbol_with(part)) || mentions_list(elf)
}

/// A regular expression for the benchmark that criterion lists as `name`. Before 0.5 it has no `--exact`.
fn criterion_pattern(name: &str) -> String {
    let (start, end) = name.strip_suffix(CRITERION_CUT).map_or((name, "$"), |start| (start, ""));
    let escape = |c: char| r"\.+*?()|[]{}^$".contains(c).then_some('\\').into_iter().chain([c]);
    format!("^{}{end}", start.chars().flat_map(escape).collect::<String>())
}

impl Harness {
    pub fn of(elf: &Elf) -> Self {
        let known = [
            (mimic::SYMBOL, Self::Mimic),
            (criterion::SYMBOL, Self::Criterion),
            (divan::SYMBOL, Self::Divan),
        ];
        if elf.is_libtest() {
            Self::Libtest
        } else if let Some((_, harness)) = known.into_iter().find(|(symbol, _)| has_function(elf, symbol)) {
            harness
        } else if may_read_arguments(elf) {
            Self::Custom
        } else {
            Self::None
        }
    }

    /// A doctest that names its own crate, or has no `main`, is a program like any other.
    pub fn of_doctest(elf: &Elf) -> Self {
        if has_function(elf, doctest::SYMBOL) { Self::Doctest } else { Self::None }
    }

    /// Whether stacks tell its calls from those of its case. libtest's are told apart in any recording.
    pub fn shows_its_case(self) -> bool {
        matches!(self, Self::Mimic | Self::Criterion | Self::Divan | Self::Doctest)
    }

    pub fn command(self, launch: &Launch) -> Command {
        let mut command = launch.command();
        if self == Self::Criterion && launch.variable("CRITERION_HOME").is_none() {
            // It would run `cargo metadata` to find a folder, to which a single pass writes nothing.
            command.env("CRITERION_HOME", launch.program.with_file_name("criterion"));
        }
        command
    }

    /// The arguments on which it runs the case `name` once, and no other.
    pub fn arguments(self, name: &str, is_ignored: bool) -> Vec<String> {
        let ignored: &[&str] = if is_ignored { &["--ignored"] } else { &[] };
        let owned = |words: &[&str]| words.iter().map(|&word| word.to_owned()).collect();
        match self {
            // Capturing output allocates, and so does counting the cores.
            Self::Libtest => {
                owned(&["--exact", name, "--nocapture", "--include-ignored", "--test-threads=1"])
            }
            Self::Mimic => {
                owned(&[ignored, &["--exact", "--nocapture", "--test-threads=1", "--", name]].concat())
            }
            Self::Criterion => owned(&["--test", &criterion_pattern(name)]),
            Self::Divan => owned(&["--test", "--include-ignored", "--exact", name]),
            // The least that libtest's command line allows.
            Self::Custom => owned(&[&["--exact", name], ignored].concat()),
            Self::None | Self::Doctest => Vec::new(),
        }
    }

    /// A harness that runs no case still succeeds, and its figures would read as zero.
    pub fn claim(self, output: &[u8]) -> Claim {
        let output = || String::from_utf8_lossy(output);
        let ran = match self {
            Self::Mimic => {
                let output = output();
                let Some((_, summary)) = output.rsplit_once("test result: ok. ") else { return Claim::RanIt };
                let count = |what: &str| {
                    let mut parts = summary.split("; ");
                    parts.find_map(|part| part.strip_suffix(what)?.parse::<usize>().ok()).unwrap_or(0)
                };
                match (count(" passed") + count(" measured"), count(" ignored")) {
                    (0, 1..) => return Claim::IgnoredIt,
                    (ran, _) => ran,
                }
            }
            Self::Criterion => {
                let output = output();
                let lines = |is_it: fn(&str) -> bool| output.lines().filter(|&line| is_it(line)).count();
                // The routine may print either word itself, or so much that the first is not kept.
                let ended = lines(|line| line.ends_with("Success"));
                ended.min(lines(|line| line.starts_with("Testing ")).max(1))
            }
            // One that passes over `--exact` also runs the cases whose names hold this one's.
            Self::Custom => match output() {
                output
                    if output.lines().any(|line| line == "running 0 tests") && !output.contains(PASSED) =>
                {
                    0
                }
                output => {
                    output.lines().filter(|it| it.starts_with("test ") && it.ends_with(PASSED)).count().max(1)
                }
            },
            Self::Divan if output().trim().is_empty() => 0,
            _ => 1,
        };
        if ran == 1 { Claim::RanIt } else { Claim::Ran(ran) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_harness_that_ran_no_case_or_several_is_found_out() {
        let summary = |passed, ignored| {
            format!(
                "test result: ok. {passed} passed; 0 failed; {ignored} ignored; 0 measured; 3 filtered out;"
            )
        };
        for (harness, output, claim) in [
            (Harness::Mimic, summary(1, 0), Claim::RanIt),
            (Harness::Mimic, summary(0, 1), Claim::IgnoredIt),
            (Harness::Mimic, summary(0, 0), Claim::Ran(0)),
            (Harness::Mimic, summary(2, 0), Claim::Ran(2)),
            (Harness::Criterion, "Testing a\nSuccess\nSuccess\n".into(), Claim::RanIt),
            (Harness::Criterion, "Testing a\nSuccess\nTesting a #2\nSuccess\n".into(), Claim::Ran(2)),
            (Harness::Criterion, "Testing the set-up\n".into(), Claim::Ran(0)),
            (Harness::Custom, "test a ... ok\ntest ab ... ok\n".into(), Claim::Ran(2)),
            (Harness::Custom, "\nrunning 0 tests\n".into(), Claim::Ran(0)),
            (Harness::Custom, "anything".into(), Claim::RanIt),
            (Harness::Divan, "\n".into(), Claim::Ran(0)),
        ] {
            assert_eq!(harness.claim(output.as_bytes()), claim, "{output}");
        }
    }
}
