//! Growth that was accepted on top of the budgets, and the files that record it.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use serde::Deserialize;

use super::amount::Amount;
use crate::profile::{Metric, TestKey};
use crate::report::diff::{METRICS, Shift};
use crate::report::select::qualified_label;
use crate::support::io::input;
use crate::support::text::printable;

const MAX_BYTES: u64 = 64 << 20;
const HEADER: &str = "\
# Written by `alloc-flame accept`. It allows this growth in the change that adds this file.
# Once that is merged it allows nothing, and can be deleted.
";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Stored {
    #[serde(default)]
    test: Vec<StoredTest>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct StoredTest {
    /// The test's qualified label, which is matched exactly and not as a glob.
    name: String,
    growth: BTreeMap<String, u64>,
}

/// The accepted growth by qualified label and metric, summed over all the files that were added.
#[derive(Debug, Default)]
pub struct Accepted(BTreeMap<(String, Metric), u64>);

/// One metric of one test that grew by more than it may.
pub struct Growth<'a> {
    pub key: &'a TestKey,
    pub metric: Metric,
    pub shift: Shift,
    pub location: Option<String>,
}

/// How much growth to accept. For a test that varies, it must also cover the other runs that the next review
/// will see.
fn to_cover(shift: Shift) -> u64 {
    match u64::try_from(shift.on_steady_lines) {
        Ok(steady @ 1..) if shift.on_steady_lines >= shift.gap() => steady,
        _ => shift.head.high.saturating_sub(shift.base.low),
    }
}

impl Accepted {
    pub fn add_file(&mut self, path: &Path) -> Result<()> {
        let mut read = || {
            let mut text = String::new();
            input::open(path)?.take(MAX_BYTES).read_to_string(&mut text)?;
            self.add(&text)
        };
        read().with_context(|| {
            format!("cannot read {}; delete it, and accept the growth again", path.display())
        })
    }

    fn add(&mut self, text: &str) -> Result<()> {
        let stored: Stored =
            toml::from_str(text).map_err(|error| anyhow!("{}", error.to_string().trim_end()))?;
        for test in stored.test {
            for (name, amount) in test.growth {
                let metric = METRICS.into_iter().find(|metric| metric.name() == name);
                let metric = metric.with_context(|| format!("unknown key `growth.{name}`"))?;
                let sum = self.0.entry((test.name.clone(), metric)).or_default();
                *sum = sum.saturating_add(amount);
            }
        }
        Ok(())
    }

    fn amount(&self, key: &TestKey, metric: Metric) -> u64 {
        self.0.get(&(qualified_label(key), metric)).copied().unwrap_or(0)
    }

    /// A test's budget for growth from `base`, with what was accepted added.
    pub(super) fn raise(&self, budget: Amount, key: &TestKey, metric: Metric, base: u64) -> Amount {
        match self.amount(key, metric) {
            0 => budget,
            accepted => Amount::Fixed(budget.allows(base).saturating_add(accepted)),
        }
    }

    /// The text of a further file that accepts what `growths` still lack. The growths of one test must be
    /// adjacent.
    pub fn file_for(&self, growths: &[Growth]) -> String {
        let mut text = HEADER.to_owned();
        for test in growths.chunk_by(|a, b| a.key == b.key) {
            let _ = writeln!(text, "\n[[test]]\nname = {}", toml::Value::from(qualified_label(test[0].key)));
            for Growth { key, metric, shift, location } in test {
                let more = to_cover(*shift).saturating_sub(self.amount(key, *metric)).min(i64::MAX as u64);
                let remark = location.as_ref().map(|it| format!(" # {}", printable(it))).unwrap_or_default();
                let _ = writeln!(text, "growth.{} = {more}{remark}", metric.name());
            }
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::diff::Range;

    #[test]
    fn files_add_up_and_names_stay_text() {
        let key = TestKey { name: "a\"'''*\n[[test]]\\".into(), ..TestKey::default() };
        let range = |low, high| Range { low, high, runs: 12 };
        let mut accepted = Accepted::default();
        for (head, on_steady_lines, total) in
            [(range(11, 13), 1, 1), (range(20, 25), 0, 15), (range(30, 30), 0, 20)]
        {
            let (shift, location) = (
                Shift { on_steady_lines, ..Shift::between(range(10, 12), head) },
                Some("a\nb.rs:1".to_owned()),
            );
            let text = accepted.file_for(&[Growth { key: &key, metric: Metric::Calls, shift, location }]);
            accepted.add(&text).unwrap();
            assert_eq!(accepted.amount(&key, Metric::Calls), total);
        }
        assert_eq!(accepted.amount(&key, Metric::Bytes), 0);
    }
}
