//! Asking each test binary for its tests.

use std::collections::BTreeSet;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};

use super::{Filter, Part, Suite, TestBinary};
use crate::profile::TestKey;

/// One test to run, or to report as ignored.
#[derive(Clone, Debug)]
pub struct Case {
    pub key: TestKey,
    pub is_ignored: bool,
    /// Indexes [`Suite::binaries`].
    pub(super) binary: usize,
}

fn names(binary: &TestBinary, flags: &[&str]) -> Result<BTreeSet<String>> {
    let path = binary.path().display();
    let output =
        binary.launch.command().args(["--list", "--format=terse"]).args(flags).stdin(Stdio::null()).output();
    let output = output.with_context(|| format!("cannot run {path}; build it for this machine"))?;
    ensure!(
        output.status.success(),
        "{path} could not list its tests ({}); check that `cargo test` works:\n{}",
        output.status,
        String::from_utf8_lossy(&output.stderr)
    );
    let name = |line: &str| {
        [": test", ": benchmark", ": bench"]
            .iter()
            .find_map(|kind| line.strip_suffix(kind))
            .map(str::to_owned)
    };
    Ok(String::from_utf8_lossy(&output.stdout).lines().filter_map(name).collect())
}

impl Suite {
    /// The tests that `filter` and `part` select, sorted by key. Parts take turns, so that each gets
    /// its share of every module.
    pub fn list(&self, filter: &Filter, part: Option<Part>) -> Result<Vec<Case>> {
        let mut cases = Vec::new();
        for (index, binary) in self.binaries.iter().enumerate() {
            let (all, ignored) = if binary.is_libtest {
                (names(binary, &[])?, names(binary, &["--ignored"])?)
            } else {
                (BTreeSet::from([binary.key.name.clone()]), BTreeSet::new())
            };
            for name in all
                .into_iter()
                .filter(|name| filter.accepts(name) && (!filter.ignored || ignored.contains(name)))
            {
                let is_ignored = ignored.contains(&name) && !filter.ignored && !filter.include_ignored;
                cases.push(Case { key: TestKey { name, ..binary.key.clone() }, is_ignored, binary: index });
            }
        }
        cases.sort_by(|a, b| a.key.cmp(&b.key));
        let Part { number, of } = part.unwrap_or(Part { number: 1, of: 1 });
        Ok(cases.into_iter().skip(number as usize - 1).step_by(of as usize).collect())
    }
}
