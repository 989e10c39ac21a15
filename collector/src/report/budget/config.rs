//! Finding and reading `alloc-flame.toml`.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Deserialize;
use toml::Spanned;
use wildmatch::WildMatch;

use super::accepted::Accepted;
use super::amount::Amount;
use crate::profile::{Metric, Profile, Scope, TestKey};
use crate::report::diff::METRICS;
use crate::report::select::{Query, names};
use crate::support::io::input;

pub const FILE_NAME: &str = "alloc-flame.toml";
const MAX_BYTES: u64 = 4 << 20;

type StoredAmounts = BTreeMap<Spanned<String>, toml::Value>;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Stored {
    default: StoredDefault,
    test: Vec<StoredTest>,
    suite: StoredLimits,
    once: Option<StoredLimits>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct StoredLimits {
    max: StoredAmounts,
    growth: StoredAmounts,
    floor: StoredAmounts,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct StoredDefault {
    scope: Option<Scope>,
    focus: Option<Globs>,
    ignore: Option<Globs>,
    max: StoredAmounts,
    growth: StoredAmounts,
    floor: StoredAmounts,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [[test]] table")]
struct StoredTest {
    name: String,
    scope: Option<Scope>,
    focus: Option<Globs>,
    ignore: Option<Globs>,
    #[serde(default)]
    max: StoredAmounts,
    #[serde(default)]
    growth: StoredAmounts,
    #[serde(default)]
    floor: StoredAmounts,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "write a glob, or a list of globs, such as [\"regex*\", \"src/cache.rs\"]")]
enum Globs {
    One(String),
    Several(Vec<String>),
}

fn query(scope: Option<Scope>, focus: Option<Globs>, ignore: Option<Globs>) -> Query {
    let list = |globs| match globs {
        Globs::One(glob) => vec![glob],
        Globs::Several(globs) => globs,
    };
    Query { scope, focus: focus.map(list), ignore: ignore.map(list) }
}

/// The budgets of one test, and the calls that count towards them.
#[derive(Clone, Debug, Default)]
pub struct Rule {
    pub max: BTreeMap<Metric, Amount>,
    pub growth: BTreeMap<Metric, Amount>,
    floor: BTreeMap<Metric, Amount>,
    /// Each of these has the floor again, since each pays for the same set-up.
    pub further_processes: u64,
    query: Query,
}

impl Rule {
    pub fn is_empty(&self) -> bool {
        self.max.is_empty() && self.growth.is_empty()
    }

    /// The growth that breaks no budget. A metric without a floor has that of `bytes` or `calls`, by its unit.
    pub fn floor(&self, metric: Metric) -> u64 {
        let usual = if metric.is_bytes() { Metric::Bytes } else { Metric::Calls };
        let floor = self.floor.get(&metric).or(self.floor.get(&usual)).map_or(0, |floor| floor.allows(0));
        let again = if metric == Metric::Peak { 0 } else { floor.saturating_mul(self.further_processes) };
        floor.saturating_add(again)
    }

    fn without_unlimited(mut self) -> Self {
        for amounts in [&mut self.max, &mut self.growth] {
            amounts.retain(|_, amount| *amount != Amount::Unlimited);
        }
        self
    }
}

#[derive(Debug)]
pub struct Budgets {
    pub path: PathBuf,
    /// The growth that is allowed on top of the `growth` budgets.
    pub accepted: Accepted,
    default: Rule,
    /// Each `[[test]]` table with its glob, in the order of the file.
    tests: Vec<(WildMatch, Rule)>,
    /// For the sum over the tests.
    pub(super) suite: Rule,
    /// If there is this rule, one-time work is judged by it, and in no test.
    pub(super) once: Option<Rule>,
}

impl Budgets {
    /// Reads `explicit`, or else the nearest budget file from `folder` up to its repository's root.
    pub fn find(explicit: Option<&Path>, folder: &Path) -> Result<Option<Self>> {
        if let Some(path) = explicit {
            return Self::load(path).map(Some);
        }
        for folder in folder.ancestors() {
            let path = folder.join(FILE_NAME);
            if path.symlink_metadata().is_ok() {
                return Self::load(&path).map(Some);
            }
            if folder.join(".git").exists() {
                break;
            }
        }
        Ok(None)
    }

    pub fn load(path: &Path) -> Result<Self> {
        let read = || {
            let mut text = String::new();
            input::open(path)?.take(MAX_BYTES + 1).read_to_string(&mut text)?;
            ensure!(
                text.len() as u64 <= MAX_BYTES,
                "it is larger than the limit of {} MiB; cover many tests with one glob",
                MAX_BYTES >> 20
            );
            Self::parse(path, &text)
        };
        read().with_context(|| format!("cannot read the budgets in {}", input::name(path)))
    }

    pub fn parse(path: &Path, text: &str) -> Result<Self> {
        let stored: Stored =
            toml::from_str(text).map_err(|error| anyhow!("{}", error.to_string().trim_end()))?;
        let rule = |StoredLimits { max, growth, floor }, query| -> Result<Rule> {
            let (max, growth) = (amounts(text, "max", max)?, amounts(text, "growth", growth)?);
            Ok(Rule { max, growth, floor: amounts(text, "floor", floor)?, further_processes: 0, query })
        };
        let rule_of_sums = |limits| rule(limits, Query::default()).map(Rule::without_unlimited);
        let tests = stored.test.into_iter().map(|test| {
            let query = query(test.scope, test.focus, test.ignore);
            Ok((
                WildMatch::new(&test.name),
                rule(StoredLimits { max: test.max, growth: test.growth, floor: test.floor }, query)?,
            ))
        });
        let StoredDefault { scope, focus, ignore, max, growth, floor } = stored.default;
        Ok(Self {
            path: path.to_owned(),
            accepted: Accepted::default(),
            default: rule(StoredLimits { max, growth, floor }, query(scope, focus, ignore))?,
            tests: tests.collect::<Result<_>>()?,
            suite: rule_of_sums(stored.suite)?,
            once: stored.once.map(rule_of_sums).transpose()?,
        })
    }

    fn entries(&self, key: &TestKey) -> impl Iterator<Item = &Rule> {
        let names = names(key);
        self.tests.iter().filter(move |(glob, _)| names.iter().any(|name| glob.matches(name))).map(|it| &it.1)
    }

    /// Which calls count for the test `key`, or by default if there is none.
    pub(super) fn query(&self, key: Option<&TestKey>, flags: &Query) -> Query {
        let mut query = self.default.query.clone();
        query.override_with(flags);
        key.into_iter().flat_map(|key| self.entries(key)).for_each(|entry| query.override_with(&entry.query));
        query
    }

    /// The default, overridden key by key by each entry that matches.
    pub(super) fn rule(&self, key: &TestKey) -> Rule {
        let mut rule = self.default.clone();
        for entry in self.entries(key) {
            rule.max.extend(&entry.max);
            rule.growth.extend(&entry.growth);
            rule.floor.extend(&entry.floor);
        }
        rule.without_unlimited()
    }

    pub(super) fn judges_one_time_work(&self) -> bool {
        self.once.is_some()
    }

    /// The globs that match no test, if the profile holds its whole suite.
    pub(super) fn unused_globs(&self, profile: &Profile) -> Vec<String> {
        if !profile.recording.is_whole_suite() {
            return Vec::new();
        }
        let names: Vec<String> = profile.tests.iter().flat_map(|test| names(&test.key)).collect();
        let globs = self.tests.iter().map(|(glob, _)| glob);
        globs.filter(|glob| !names.iter().any(|name| glob.matches(name))).map(ToString::to_string).collect()
    }
}

fn amounts(text: &str, table: &str, stored: StoredAmounts) -> Result<BTreeMap<Metric, Amount>> {
    let read = |(key, value): (Spanned<String>, toml::Value)| {
        let line = || text.bytes().take(key.span().start).filter(|&byte| byte == b'\n').count() + 1;
        let (name, limitable) = (key.get_ref(), || METRICS.into_iter().filter(|metric| !metric.is_timed()));
        let Some(metric) = limitable().find(|metric| metric.name() == name) else {
            let known = limitable().map(Metric::name).collect::<Vec<_>>().join(", ");
            bail!("line {}: unknown key `{table}.{name}`; use one of {known}", line());
        };
        match Amount::parse(&value, metric) {
            Ok(Amount::Share(_)) if table != "growth" => {
                bail!("line {}: `{table}.{name}` cannot be a percentage; use `growth.{name}`", line())
            }
            Ok(amount) => Ok((metric, amount)),
            Err(fix) => bail!("line {}: `{table}.{name}` cannot be {value}; {fix}", line()),
        }
    };
    stored.into_iter().map(read).collect()
}
