//! Edited lines about which a review has no evidence.
//!
//! A test that varies cannot show a change that is smaller than its own spread. If the change wrote a line
//! that its varying calls pass through, then only tests that do not vary can say that the line is harmless.

use rustc_hash::FxHashSet;

use super::align::location;
use super::{Edits, TestDiff};
use crate::profile::{FrameId, Metric, Profile, Site};

/// The figures by which a line is taken to vary, or a test to have grown.
const COUNTED: [Metric; 2] = [Metric::Calls, Metric::Bytes];

fn varies(site: &Site) -> bool {
    let mut later = site.reruns.iter().map(|&figures| Site::from(figures));
    later.any(|run| COUNTED.iter().any(|metric| metric.of(&run) != metric.of(site)))
}

fn has_grown(test: &TestDiff) -> bool {
    COUNTED.into_iter().any(|metric| test.shift(metric).is_some_and(|shift| shift.certain() > 0))
}

/// Sets [`TestDiff::blind_spot`] in the tests that have one.
pub fn mark(tests: &mut [TestDiff], head: &Profile, edits: &Edits) {
    let is_exposed = |test: &TestDiff| test.head.is_some_and(|it| edits.is_under(it)) && test.varies();
    if !tests.iter().any(is_exposed) {
        return;
    }
    let stacks = &head.stacks;
    let line_of = |id: FrameId| location(stacks.frame(id));
    let is_edited = |&id: &FrameId| line_of(id).is_some_and(|(file, line)| edits.wrote(file, line));
    let edited = FxHashSet::from_iter(stacks.frames_with_ids().map(|(id, _)| id).filter(is_edited));
    let innermost = stacks.fold(None, |outer, id| edited.get(&id).copied().or(outer));
    let edited_line = |site: &Site| line_of(innermost[site.stack].filter(|_| site.library)?);

    let (mut cleared, mut grown) = (FxHashSet::default(), FxHashSet::default());
    for test in tests.iter().filter(|test| test.change.is_comparable() && !test.varies()) {
        let lines = test.head.iter().flat_map(|head| &head.sites).filter_map(edited_line);
        if has_grown(test) { grown.extend(lines) } else { cleared.extend(lines) }
    }
    for test in tests.iter_mut().filter(|test| is_exposed(test)) {
        let varying = test.head.iter().flat_map(|head| &head.sites).filter(|site| varies(site));
        let mut lines = varying.filter_map(edited_line);
        let line = lines.find(|line| !cleared.contains(line) || grown.contains(line));
        test.blind_spot = line.map(|(file, line)| format!("{file}:{line}"));
    }
}
