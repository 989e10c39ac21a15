//! Names for tests that are as short as they can be while still telling them apart.

use anyhow::{Result, bail};
use rustc_hash::{FxHashMap, FxHashSet};
use wildmatch::WildMatch;

use crate::profile::{Profile, Test, TestKey};

/// How many tests an error message lists.
const MAX_LISTED: usize = 10;

/// `package/kind/binary`, with the parts that are known.
pub fn target_path(key: &TestKey) -> String {
    Vec::from_iter([&key.package, &key.kind, &key.binary].into_iter().flatten().map(String::as_str)).join("/")
}

/// `name [package/kind/binary]`, or only the name if no part of the target is known.
pub fn qualified_label(key: &TestKey) -> String {
    let target = target_path(key);
    if target.is_empty() { key.name.clone() } else { format!("{} [{target}]", key.name) }
}

/// One label per key, in order: the test's name, qualified where two tests share it.
pub fn labels<'a>(keys: impl IntoIterator<Item = &'a TestKey, IntoIter: Clone>) -> Vec<String> {
    let keys = keys.into_iter();
    let mut uses: FxHashMap<&str, usize> = FxHashMap::default();
    for key in keys.clone() {
        *uses.entry(&key.name).or_default() += 1;
    }
    keys.map(|key| if uses[key.name.as_str()] > 1 { qualified_label(key) } else { key.name.clone() })
        .collect()
}

/// The names by which a glob can pick a test.
pub fn names(key: &TestKey) -> [String; 3] {
    let in_binary = key.binary.as_ref().map(|binary| format!("{binary}::{}", key.name));
    [key.name.clone(), in_binary.unwrap_or_else(|| key.name.clone()), qualified_label(key)]
}

/// The indexes of the tests that `wanted` picks, with the binaries that they spawned.
pub fn select(profile: &Profile, wanted: &str) -> Result<Vec<usize>> {
    let picked: FxHashSet<_> = pick(profile, wanted)?.into_iter().map(|at| &profile.tests[at].key).collect();
    let is_picked = |test: &Test| picked.contains(&test.key) || picked.contains(&test.owner());
    Ok((0..profile.tests.len()).filter(|&at| is_picked(&profile.tests[at])).collect())
}

/// The one test that `wanted` names: by its name, its qualified label, `binary::name`, or the end of its
/// path. If it names none, this returns all the tests that it matches as a glob.
fn pick(profile: &Profile, wanted: &str) -> Result<Vec<usize>> {
    let matching = |is_match: &dyn Fn(&TestKey) -> bool| -> Vec<usize> {
        (0..profile.tests.len()).filter(|&index| is_match(&profile.tests[index].key)).collect()
    };
    let list = |indexes: &[usize]| -> String {
        indexes
            .iter()
            .take(MAX_LISTED)
            .map(|&index| format!("\n  {}", qualified_label(&profile.tests[index].key)))
            .collect()
    };
    let suffix = format!("::{wanted}");
    let rules: [&dyn Fn(&TestKey) -> bool; 3] = [
        &|key| key.name == wanted || qualified_label(key) == wanted,
        &|key| key.binary.as_ref().is_some_and(|binary| format!("{binary}::{}", key.name) == wanted),
        &|key| key.name.ends_with(&suffix),
    ];
    for rule in rules {
        match matching(rule)[..] {
            [] => {}
            [index] => return Ok(vec![index]),
            ref several => bail!("several tests are named `{wanted}`; give --test one of:{}", list(several)),
        }
    }
    let glob = WildMatch::new(wanted);
    let matches = matching(&|key| names(key).iter().any(|name| glob.matches(name)));
    if !matches.is_empty() {
        return Ok(matches);
    }
    let mut near = matching(&|key| key.name.contains(wanted));
    if near.is_empty() {
        near = matching(&|_| true);
    }
    bail!("the profile has no test `{wanted}`; `--format text` lists all, among them:{}", list(&near))
}
