//! Decides which test of the base is which test of the head.

use std::hash::Hash;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{BASE, HEAD};
use crate::profile::{Profile, Role, Test, TestKey};
use crate::support::harnesses::doctest;

/// A test in the base and the same test in the head. At least one of them is present.
pub type Match<'a> = [Option<&'a Test>; 2];

struct Matching<'a> {
    matched: Vec<[&'a Test; 2]>,
    rest: [Vec<&'a Test>; 2],
}

impl<'a> Matching<'a> {
    /// Matches two tests if they have the same mark and no other unmatched test has it. `mark` is given a
    /// test and the index of its side.
    fn take_unique<K: Hash + Eq>(&mut self, mark: impl Fn(&'a Test, usize) -> Option<K>) {
        let mut marked: FxHashMap<K, [Vec<&Test>; 2]> = FxHashMap::default();
        for (side, tests) in self.rest.iter().enumerate() {
            for (test, mark) in tests.iter().filter_map(|&test| Some((test, mark(test, side)?))) {
                marked.entry(mark).or_default()[side].push(test);
            }
        }
        let is_unique = |sides: &[Vec<&Test>; 2]| sides.iter().all(|tests| tests.len() == 1);
        let found: Vec<_> =
            marked.into_values().filter(is_unique).map(|sides| sides.map(|it| it[0])).collect();
        for (side, tests) in self.rest.iter_mut().enumerate() {
            let taken: FxHashSet<&TestKey> = found.iter().map(|pair| &pair[side].key).collect();
            tests.retain(|test| !taken.contains(&test.key));
        }
        self.matched.extend(found);
    }
}

fn target(key: &TestKey) -> [Option<&str>; 3] {
    [&key.package, &key.kind, &key.binary].map(Option::as_deref)
}

/// Whether the entry is a program, or a test target that runs as one test and bears the target's name.
fn is_whole_program(test: &Test) -> bool {
    test.role == Role::Program
        || test.key.package.is_some() && test.key.binary.as_ref() == Some(&test.key.name)
}

/// The test's package, and its name without modules.
fn function(test: &Test) -> (Option<&str>, &str) {
    (test.key.package.as_deref(), test.key.name.rsplit("::").next().unwrap_or_default())
}

/// A doctest's package and the item that it documents.
type Item<'a> = (Option<&'a str>, &'a str);

/// The item that a doctest documents, and the doctest's line. `None` for any other test.
fn documented(test: &Test) -> Option<(Item<'_>, u32)> {
    let is_doctest = test.key.kind.as_deref() == Some(doctest::KIND);
    let (item, line) = doctest::item_and_line(&test.key.name).filter(|_| is_doctest)?;
    Some(((test.key.package.as_deref(), item), line))
}

/// A doctest's name contains its line, which any edit above it changes, perhaps to that of another doctest.
/// So doctests are matched by their code, and then by their order within an item that has equally many on
/// both sides.
fn take_doctests(tests: &mut Matching) {
    tests.take_unique(|test, _| Some((documented(test)?.0, test.body?)));
    let mut lines: FxHashMap<_, [Vec<u32>; 2]> = FxHashMap::default();
    for (side, rest) in tests.rest.iter().enumerate() {
        for (item, line) in rest.iter().filter_map(|test| documented(test)) {
            lines.entry(item).or_default()[side].push(line);
        }
    }
    lines.values_mut().flatten().for_each(|lines| lines.sort_unstable());
    tests.take_unique(|test, side| {
        let (item, line) = documented(test)?;
        let sides = lines.get(&item).filter(|sides| sides[BASE].len() == sides[HEAD].len())?;
        Some((item, sides[side].binary_search(&line).ok()?))
    });
}

/// Matches tests by key, and then finds those that were moved or renamed. The result is sorted by the head's
/// key, or by the base's for a removed test.
pub fn matches<'a>(base: &'a Profile, head: &'a Profile) -> Vec<Match<'a>> {
    if let ([before], [after]) = (&base.tests[..], &head.tests[..])
        && [before, after].iter().all(|test| is_whole_program(test))
    {
        // Two profiles of one program each are compared, whatever the programs are called.
        return vec![[Some(before), Some(after)]];
    }
    let entries = |are_children: bool| {
        [base, head]
            .map(|it| Vec::from_iter(it.tests.iter().filter(|test| test.parent.is_some() == are_children)))
    };
    let mut tests = Matching { matched: Vec::new(), rest: entries(false) };
    let targets = tests.rest.each_ref().map(|all| FxHashSet::from_iter(all.iter().map(|it| target(&it.key))));
    take_doctests(&mut tests);
    tests.take_unique(|test, _| Some(&test.key));
    // These tests kept their names, while their package or target was renamed.
    tests.take_unique(|test, side| {
        (!targets[1 - side].contains(&target(&test.key))).then_some(&test.key.name)
    });
    // These moved to another module. A name that a third test also has, such as `basic`, counts only together
    // with the same body.
    tests.take_unique(|test, _| Some((function(test), test.body?)));
    let common: FxHashSet<_> = tests.matched.iter().flatten().map(|test| function(test)).collect();
    tests.take_unique(|test, _| Some(function(test)).filter(|it| it.0.is_some() && !common.contains(it)));
    // These were renamed, and kept their bodies.
    tests.take_unique(|test, _| Some((&test.key.package, test.body?)));

    let in_head: FxHashMap<_, _> = tests.matched.iter().map(|it| (&it[BASE].key, &it[HEAD].key)).collect();
    let parent = |child: &Test, side| match side {
        BASE => in_head.get(&child.owner()).map(|&key| key.clone()),
        _ => Some(child.owner()),
    };
    let mut children = Matching { matched: Vec::new(), rest: entries(true) };
    children.take_unique(|child, side| Some((parent(child, side)?, child.program()?)));
    children.take_unique(parent);

    let mut all = Vec::new();
    for Matching { matched, rest: [removed, added] } in [tests, children] {
        all.extend(matched.into_iter().map(|pair| pair.map(Some)));
        all.extend(removed.into_iter().map(|test| [Some(test), None]));
        all.extend(added.into_iter().map(|test| [None, Some(test)]));
    }
    all.sort_by_key(|pair| pair[HEAD].or(pair[BASE]).map(|test| &test.key));
    all
}
