//! A test's stacks on both sides, matched by function.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::identity::{Identities, Identity};
use super::{BASE, HEAD, TestDiff};
use crate::profile::{Origin, Site};

/// One function. It has the same name wherever it appears in a test: the head's, if it has one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MatchedFrame {
    pub name: Arc<str>,
    pub origin: Origin,
}

#[derive(Clone, Debug)]
pub struct MatchedStack {
    /// Outermost first, without the test's label.
    pub frames: Vec<MatchedFrame>,
    /// All zero where a side lacks the stack. Read a figure only if that side's coverage allows it.
    pub base: Site,
    pub head: Site,
}

pub fn matched(test: &TestDiff, sides: &Identities) -> Vec<MatchedStack> {
    let mut shown: FxHashMap<Identity, MatchedFrame> = FxHashMap::default();
    let mut sums: BTreeMap<Vec<Identity>, [Site; 2]> = BTreeMap::new();
    for (index, test, side) in [(HEAD, test.head, &sides.head), (BASE, test.base, &sides.base)] {
        for site in test.iter().flat_map(|test| &test.sites) {
            let path = side.view.frame_ids(site.stack).into_iter().map(|id| {
                let frame = || MatchedFrame { name: side.view.name(id), origin: side.view.frame(id).origin };
                shown.entry(side.identity(id)).or_insert_with(frame);
                side.identity(id)
            });
            sums.entry(path.collect()).or_default()[index].absorb(site);
        }
    }
    let named = |(path, [base, head]): (Vec<Identity>, [Site; 2])| MatchedStack {
        frames: path.iter().map(|identity| shown[identity].clone()).collect(),
        base,
        head,
    };
    let mut stacks: Vec<_> = sums.into_iter().map(named).collect();
    stacks.sort_by(|a, b| a.frames.cmp(&b.frames));
    stacks
}
