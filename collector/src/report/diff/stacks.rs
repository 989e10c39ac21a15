//! A test's stacks on both sides, matched by function.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::identity::{Identity, Sides};
use super::{BASE, HEAD, TestDiff};
use crate::profile::{Frame, Origin, Site};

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
    /// The figures are all zero if a side lacks the stack. Read one only if that side's coverage allows it.
    pub base: Site,
    pub head: Site,
}

/// One site of one side.
pub struct SideStack<'a> {
    pub in_base: bool,
    pub site: &'a Site,
    /// Each function with the frame that this side has for it, outermost first.
    pub frames: Vec<(MatchedFrame, &'a Frame)>,
    identities: Vec<Identity>,
}

/// The head's sites, then the base's.
pub fn of_sides<'a>(test: &TestDiff<'a>, sides: &Sides<'a>) -> Vec<SideStack<'a>> {
    let mut shown: FxHashMap<Identity, MatchedFrame> = FxHashMap::default();
    let mut stacks = Vec::new();
    for (in_base, test, side) in [(false, test.head, &sides[HEAD]), (true, test.base, &sides[BASE])] {
        for site in test.into_iter().flat_map(|test| &test.sites) {
            let (identities, frames) = (side.view.frame_ids(site.stack).into_iter())
                .map(|id| {
                    let (identity, frame) = (side.identity(id), side.view.frame(id));
                    let named = || MatchedFrame { name: side.view.name(id), origin: frame.origin };
                    (identity, (shown.entry(identity).or_insert_with(named).clone(), frame))
                })
                .unzip();
            stacks.push(SideStack { in_base, site, frames, identities });
        }
    }
    stacks
}

pub fn matched<'a>(test: &TestDiff<'a>, sides: &Sides<'a>) -> Vec<MatchedStack> {
    let mut sums: BTreeMap<Vec<Identity>, MatchedStack> = BTreeMap::new();
    for SideStack { in_base, site, frames, identities } in of_sides(test, sides) {
        let sum = sums.entry(identities).or_insert_with(|| MatchedStack {
            frames: frames.into_iter().map(|(function, _)| function).collect(),
            base: Site::default(),
            head: Site::default(),
        });
        if in_base { &mut sum.base } else { &mut sum.head }.absorb(site);
    }
    let mut stacks: Vec<_> = sums.into_values().collect();
    stacks.sort_by(|a, b| a.frames.cmp(&b.frames));
    stacks
}
