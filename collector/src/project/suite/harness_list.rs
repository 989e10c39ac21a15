//! Asking a harness for its cases.

use std::collections::{BTreeMap, BTreeSet};
use std::process::ExitStatus;
use std::time::Duration;

use anyhow::{Context, Result, bail};

use super::harness::{Harness, mentions_list};
use super::launch::Launch;
use super::untraced;
use crate::support::elf::Elf;
use crate::support::io::terminal;

/// The time limit for listing a custom harness, which may ignore `--list` and run in full.
const PROBE_LIMIT: Duration = Duration::from_secs(30);
const KINDS: [&str; 3] = [": test", ": benchmark", ": bench"];

#[derive(Debug, PartialEq, Eq)]
pub struct Listed {
    pub name: String,
    /// The arguments that make the harness run only this case.
    pub arguments: Vec<String>,
    pub is_ignored: bool,
}

enum Answer {
    Text(String),
    Failed(ExitStatus, String),
    TooLate,
}

fn names(text: &str) -> BTreeSet<String> {
    let name = |line: &str| KINDS.iter().find_map(|kind| line.strip_suffix(kind)).map(str::to_owned);
    text.lines().filter_map(name).collect()
}

/// Removes from `names` what a constructor or a runner printed: whole lines, and unterminated text that ended
/// up in front of the first name. `noise` is the output of a listing that selects no test. `table` has the
/// sorted names from the binary's own test table, if that can be read.
fn without_noise(names: BTreeSet<String>, noise: &str, table: &[String]) -> BTreeSet<String> {
    let stray = self::names(noise);
    let unended = noise.rsplit('\n').next().unwrap_or_default();
    let mend = |name: String| {
        if table.binary_search(&name).is_ok() {
            return Some(name);
        }
        let endings = table.iter().filter(|known| name.ends_with(*known));
        match name.strip_prefix(unended).filter(|_| !unended.is_empty()) {
            _ if stray.contains(&name) => None,
            Some(rest) => Some(rest.to_owned()),
            None => Some(endings.max_by_key(|known| known.len()).cloned().unwrap_or(name)),
        }
    };
    names.into_iter().filter_map(mend).collect()
}

/// `name` for libtest-mimic's `[kind] name`.
fn without_kind(name: &str) -> Option<&str> {
    Some(name.strip_prefix('[')?.split_once("] ")?.1)
}

struct Lister<'a> {
    harness: Harness,
    launch: &'a Launch,
    /// The arguments that follow `--list`.
    format: &'a [&'a str],
}

impl Lister<'_> {
    fn ask(&self, flags: &[&str]) -> Result<Answer> {
        let mut command = self.harness.command(self.launch);
        command.arg("--list").args(self.format);
        if self.harness == Harness::Divan {
            // divan offers the terse format only when it believes that nextest runs it.
            command.env("NEXTEST", "1");
        }
        command.args(flags);
        let limit = if self.harness == Harness::Custom { PROBE_LIMIT } else { Duration::MAX };
        let ended = untraced::run(command, limit).with_context(|| match self.launch.runner_text() {
            Some(runner) => {
                format!("cannot run the project's runner `{runner}`; check that `cargo test` works")
            }
            None => format!("cannot run {}; build it for this machine", self.launch.program.display()),
        })?;
        Ok(match ended {
            Some(ended) if ended.exit.success() => Answer::Text(ended.stdout),
            Some(ended) => Answer::Failed(ended.exit, ended.stderr),
            None => Answer::TooLate,
        })
    }

    /// The listing for `flags`, which is empty if the harness rejects them.
    fn text(&self, flags: &[&str]) -> Result<String> {
        Ok(if let Answer::Text(text) = self.ask(flags)? { text } else { String::new() })
    }

    /// Returns the names of all cases, and those of the ignored ones. `usual` is the plain listing.
    fn all_and_ignored(&self, usual: &str) -> Result<[BTreeSet<String>; 2]> {
        let usual = names(usual);
        if self.harness == Harness::Criterion {
            return Ok([usual, BTreeSet::new()]);
        } else if self.harness == Harness::Divan {
            let all = &names(&self.text(&["--include-ignored"])?) | &usual;
            let ignored = &all - &usual;
            return Ok([all, ignored]);
        }
        let ignored = self.text(&["--ignored"])?;
        if ignored.is_empty() {
            return Ok([usual, BTreeSet::new()]);
        }
        let noise = self.text(&["--exact", "no test has this name"])?;
        // A custom harness may ignore a flag or a filter, and list everything.
        let is_everything = |text: &str| self.harness == Harness::Custom && names(text) == usual;
        let noise = if is_everything(&noise) { "" } else { &noise };
        let ignored = if is_everything(&ignored) { BTreeSet::new() } else { names(&ignored) };
        let mut table = Vec::new();
        if self.harness == Harness::Libtest && !noise.is_empty() {
            table.extend(Elf::open(&self.launch.program)?.test_table().into_iter().map(|test| test.name));
        }
        let [usual, ignored] = [usual, ignored].map(|names| without_noise(names, noise, &table));
        Ok([&usual | &ignored, ignored])
    }

    /// Older releases of libtest-mimic list a case with its kind, and select it without.
    fn selects_by_kind(&self, all: &BTreeSet<String>) -> Result<bool> {
        match all.iter().find(|name| self.harness == Harness::Mimic && without_kind(name).is_some()) {
            Some(name) => Ok(!names(&self.text(&["--exact", name])?).is_empty()),
            None => Ok(true),
        }
    }
}

/// The cases of a binary, or `None` if it lists none and is one test as a whole.
pub fn ask(harness: Harness, launch: &Launch) -> Result<Option<Vec<Listed>>> {
    if harness == Harness::None {
        return Ok(None);
    }
    // Without `--bench`, criterion before 0.4 runs its benchmarks instead of listing them.
    let format: &[&str] = if harness == Harness::Criterion { &["--bench"] } else { &["--format", "terse"] };
    let (mut lister, path) = (Lister { harness, launch, format }, launch.program.display());
    let mut answer = lister.ask(&[])?;
    if harness == Harness::Custom
        && matches!(answer, Answer::Failed(..))
        && mentions_list(&Elf::open(&launch.program)?)
    {
        lister.format = &[];
        answer = lister.ask(&[])?;
    }
    let whole = |cause: String| {
        terminal::warn(format_args!("{path} {cause}, so it runs whole, as one test"));
        Ok(None)
    };
    let usual = match (answer, harness) {
        (Answer::Text(text), Harness::Custom) if names(&text).is_empty() => return Ok(None),
        (Answer::Text(text), Harness::Criterion) if names(&text).is_empty() => {
            return whole("lists no benchmark".to_owned());
        }
        (Answer::Text(text), _) => text,
        (Answer::Failed(..), Harness::Custom) => return Ok(None),
        (Answer::Failed(exit, stderr), Harness::Libtest) => {
            bail!("{path} could not list its tests ({exit}); check that `cargo test` works:\n{stderr}")
        }
        (Answer::Failed(exit, stderr), _) => {
            let reason = stderr.lines().next().unwrap_or_default();
            return whole(format!("could not list its cases ({exit}: {reason})"));
        }
        (Answer::TooLate, _) => return whole(format!("did not answer `--list` within {PROBE_LIMIT:?}")),
    };
    let [all, ignored] = lister.all_and_ignored(&usual)?;
    let selects_by_kind = lister.selects_by_kind(&all)?;
    // In libtest-mimic, the filter `name` also matches every `[kind] name`, so those must be skipped.
    let mut with_kinds: BTreeMap<&str, Vec<String>> = BTreeMap::new();
    for name in all.iter().filter(|_| harness == Harness::Mimic && selects_by_kind) {
        if let Some(bare) = without_kind(name) {
            with_kinds.entry(bare).or_default().push(format!("--skip={name}"));
        }
    }
    let listed = |name: &String| {
        let is_ignored = ignored.contains(name);
        let selector = without_kind(name).filter(|_| !selects_by_kind).unwrap_or(name);
        let skips = with_kinds.get(name.as_str()).cloned().unwrap_or_default();
        let arguments = [skips, harness.arguments(selector, is_ignored)].concat();
        Listed { name: name.clone(), arguments, is_ignored }
    };
    Ok(Some(all.iter().map(listed).collect()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn stray_output_changes_no_name(
            tests in prop::collection::btree_set("[a-c]{1,2}(::[a-c]{1,2})?", 0..6),
            before in "(mode: test\n)?(set up\n)?(seed [0-9]{1,2}\\.)?",
            after in "(done\n)?",
        ) {
            let list: String = tests.iter().map(|name| format!("{name}: test\n")).collect();
            let table = Vec::from_iter(tests.iter().cloned());
            let noise = format!("{before}{after}").replace("seed ", "seed 9");
            prop_assert_eq!(without_noise(names(&format!("{before}{list}{after}")), &noise, &table), tests);
        }
    }
}
