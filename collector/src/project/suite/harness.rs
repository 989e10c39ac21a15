//! The kinds of test harness, and the command line that makes each run a single case.

use std::process::Command;

use super::launch::Launch;
use crate::support::elf::Elf;
use crate::support::harnesses::{criterion, divan, doctest, mimic};

/// criterion truncates a long name in its list, and ends it with this.
const CRITERION_CUT: &str = "...";
/// The end of libtest's line for a test that passed.
const PASSED: &str = " ... ok";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Harness {
    Libtest,
    Mimic,
    Criterion,
    Divan,
    /// Any other program that reads its arguments, and so may understand libtest's flags.
    Custom,
    /// A program without a harness, which is one test as a whole.
    None,
    /// A doctest's `main`.
    Doctest,
}

/// What a harness's output says that it did, in a run that ended without a failure.
#[derive(Debug, PartialEq, Eq)]
pub enum CasesRun {
    One,
    Ignored,
    /// The process ended before the harness gave its summary.
    Untold,
    /// It ran this many cases instead of exactly one.
    Other(usize),
}

/// Whether a function has `part` in its mangled name. One that is always inlined has it only in the debug
/// info.
fn has_function(elf: &Elf, part: &str) -> bool {
    elf.has_symbol_with(part) || elf.section_holds(".debug_str", part)
}

/// Whether the binary contains a piece of `--list` or `--format terse`, and so may be able to list its cases.
pub fn mentions_list(elf: &Elf) -> bool {
    // An optimiser puts the flag into the code, in pieces of four bytes.
    [".rodata", ".text"].iter().any(|it| elf.section_holds(it, "--li") || elf.section_holds(it, "terse"))
}

/// A program that ignores `--list` runs in full when asked, so only one that passes this check is asked.
fn may_read_arguments(elf: &Elf) -> bool {
    ["3std3env4args", "3std3env7args_os"].iter().any(|part| elf.has_symbol_with(part)) || mentions_list(elf)
}

/// A regular expression for the benchmark that criterion lists as `name`. Before 0.5 it has no `--exact`.
fn criterion_pattern(name: &str) -> String {
    let (start, end) = name.strip_suffix(CRITERION_CUT).map_or((name, "$"), |start| (start, ""));
    let escape = |c: char| r"\.+*?()|[]{}^$".contains(c).then_some('\\').into_iter().chain([c]);
    format!("^{}{end}", start.chars().flat_map(escape).collect::<String>())
}

/// The number before `what` in a summary such as `1 passed; 0 failed`.
fn count_in(summary: &str, what: &str) -> usize {
    let words = Vec::from_iter(summary.split([' ', ';', ',', '\n']));
    words.windows(2).filter(|pair| pair[1] == what).find_map(|pair| pair[0].parse().ok()).unwrap_or(0)
}

/// Whether a harness says that it ignored a case and passed none, in its summary or else in the case's line.
fn says_ignored(output: &str) -> bool {
    let output = without_colours(output);
    if let Some(summary) = output.rsplit_once("test result: ").and_then(|(_, rest)| rest.lines().next()) {
        let count = |what| count_in(summary, what);
        return count("passed") + count("measured") == 0 && count("ignored") + count("skipped") > 0;
    }
    let outcomes = output.lines().filter_map(|line| Some(line.strip_prefix("test ")?.split_once(" ... ")?.1));
    let is_ignored = |outcome: &str| outcome.starts_with("ignored") || outcome.starts_with("skipped");
    outcomes.map(is_ignored).reduce(|all, one| all && one).unwrap_or(false)
}

/// Removes the escape sequences that a harness writes if its environment forces colours.
fn without_colours(text: &str) -> String {
    let mut parts = text.split("\x1b[");
    let first = parts.next();
    first.into_iter().chain(parts.map(|part| part.split_once('m').map_or(part, |it| it.1))).collect()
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

    /// A doctest that sets its own crate name, or has no `main`, is treated as a program without a harness.
    pub fn of_doctest(elf: &Elf) -> Self {
        if has_function(elf, doctest::SYMBOL) { Self::Doctest } else { Self::None }
    }

    /// Whether stacks show where the harness ends and its case begins. libtest is recognized without this.
    pub fn shows_its_case(self) -> bool {
        matches!(self, Self::Mimic | Self::Criterion | Self::Divan | Self::Doctest)
    }

    pub fn command(self, launch: &Launch) -> Command {
        let mut command = launch.command();
        if self == Self::Criterion && launch.variable("CRITERION_HOME").is_none() {
            // criterion would otherwise run `cargo metadata` to find its output folder, which a test run
            // never uses.
            command.env("CRITERION_HOME", launch.program.with_file_name("criterion"));
        }
        command
    }

    /// The arguments that make the harness run the case `name` once, and no other case.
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
            // A custom harness may know few of libtest's flags, so it gets as few as possible.
            Self::Custom => owned(&[&["--exact", name], ignored].concat()),
            Self::None | Self::Doctest => Vec::new(),
        }
    }

    /// Reads how many cases ran. A harness that runs none still succeeds, and its figures would pass for
    /// zero.
    pub fn cases_run(self, output: &[u8]) -> CasesRun {
        let output = || String::from_utf8_lossy(output);
        if matches!(self, Self::Libtest | Self::Mimic | Self::Custom) && says_ignored(&output()) {
            return CasesRun::Ignored;
        }
        let ran = match self {
            Self::Mimic => {
                let output = output();
                let Some((_, summary)) = output.rsplit_once("test result: ok. ") else {
                    return CasesRun::Untold;
                };
                count_in(summary, "passed") + count_in(summary, "measured")
            }
            Self::Criterion => {
                let output = output();
                let lines = |is_it: fn(&str) -> bool| output.lines().filter(|&line| is_it(line)).count();
                // The benchmark may print either word itself, or so much that the `Testing` line is not kept.
                let ended = lines(|line| line.ends_with("Success"));
                ended.min(lines(|line| line.starts_with("Testing ")).max(1))
            }
            // A harness that ignores `--exact` also runs the cases whose names contain this one's.
            Self::Custom => {
                let output = output();
                let ran_none =
                    output.lines().any(|line| line == "running 0 tests") && !output.contains(PASSED);
                let passed = output.lines().filter(|it| it.starts_with("test ") && it.ends_with(PASSED));
                if ran_none { 0 } else { passed.count().max(1) }
            }
            Self::Divan if output().trim().is_empty() => 0,
            _ => 1,
        };
        if ran == 1 { CasesRun::One } else { CasesRun::Other(ran) }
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
            (Harness::Mimic, summary(1, 0), CasesRun::One),
            (Harness::Mimic, summary(0, 1), CasesRun::Ignored),
            (Harness::Mimic, String::new(), CasesRun::Untold),
            (Harness::Mimic, summary(0, 0), CasesRun::Other(0)),
            (Harness::Mimic, summary(2, 0), CasesRun::Other(2)),
            (Harness::Criterion, "Testing a\nSuccess\nSuccess\n".into(), CasesRun::One),
            (Harness::Criterion, "Testing a\nSuccess\nTesting a #2\nSuccess\n".into(), CasesRun::Other(2)),
            (Harness::Criterion, "Testing the set-up\n".into(), CasesRun::Other(0)),
            (Harness::Custom, "test a ... ok\ntest ab ... ok\n".into(), CasesRun::Other(2)),
            (Harness::Custom, "\nrunning 0 tests\n".into(), CasesRun::Other(0)),
            (Harness::Custom, summary(0, 1), CasesRun::Ignored),
            (Harness::Custom, summary(0, 1).replace("ok", "\x1b[32mok\x1b[0m"), CasesRun::Ignored),
            (Harness::Custom, "test a ... ignored, no network\n".into(), CasesRun::Ignored),
            (Harness::Custom, format!("test inner ... ignored\n{}", summary(1, 0)), CasesRun::One),
            (Harness::Custom, "anything".into(), CasesRun::One),
            (Harness::Divan, "\n".into(), CasesRun::Other(0)),
        ] {
            assert_eq!(harness.cases_run(output.as_bytes()), claim, "{output}");
        }
    }
}
