//! Decides which line of a function in the base is which line in the head. Code moves, so line numbers prove
//! little: git's diff is tried first, then the source text, and the figures last.

use std::collections::{BTreeMap, VecDeque};
use std::hash::Hash;

use rustc_hash::FxHashMap;

use super::identity::{Side, Sides};
use super::{BASE, Edits, HEAD};
use crate::profile::{Frame, FrameId, Site};

/// A site with the frame that is blamed for it.
#[derive(Clone, Copy)]
pub struct Charge<'a> {
    pub site: &'a Site,
    pub frame: Option<FrameId>,
    /// The frame that the blamed one calls, and how many frames are shown from that inwards.
    pub callee: Option<FrameId>,
    pub inner_frames: usize,
}

impl<'a> Charge<'a> {
    /// `frames` are the site's innermost, and `at` is the position among them of the one to blame.
    pub fn new(site: &'a Site, frames: &[FrameId], at: Option<usize>) -> Self {
        let inner = &frames[at.map_or(0, |at| at + 1)..];
        let (frame, callee) = (at.map(|at| frames[at]), at.and(inner.first().copied()));
        Self { site, frame, callee, inner_frames: inner.len() }
    }
}

/// Everything that is charged to one line on one side.
pub struct Line<'a> {
    pub frame: Option<&'a Frame>,
    pub figures: Site,
    pub charges: Vec<Charge<'a>>,
    text: Option<&'a str>,
}

impl<'a> Line<'a> {
    pub fn location(&self) -> Option<(&'a str, u32)> {
        location(self.frame?)
    }

    /// The figures that stay the same when a line is only moved.
    pub fn fingerprint(&self) -> [u64; 3] {
        [self.figures.allocations, self.figures.reallocations, self.figures.bytes]
    }
}

pub fn location(frame: &Frame) -> Option<(&str, u32)> {
    frame.file.as_deref().zip(frame.line)
}

/// A line in the base and the same line in the head. At least one of them is present.
pub type Pair<'a> = [Option<Line<'a>>; 2];

fn lines<'a>(charges: Vec<Charge<'a>>, side: &Side<'a>) -> Vec<Line<'a>> {
    let mut lines = BTreeMap::new();
    for charge in charges {
        let frame = charge.frame.map(|id| side.view.frame(id));
        let place = frame.and_then(location);
        let line = lines.entry(place).or_insert_with(|| {
            let text = place.and_then(|(file, line)| side.view.profile.excerpts.get(file)?.get(&line));
            let text = text.map(String::as_str);
            Line { frame, figures: Site::default(), charges: Vec::new(), text }
        });
        line.figures.absorb(charge.site);
        line.charges.push(charge);
    }
    lines.into_values().collect()
}

/// Removes from `rest` the lines that have equal keys on both sides, and returns them in pairs. Lines that
/// share a key are paired in order.
pub fn take_equal<'a, K: Hash + Eq>(
    rest: &mut [Vec<Line<'a>>; 2],
    old_key: impl Fn(&Line<'a>) -> Option<K>,
    new_key: impl Fn(&Line<'a>) -> Option<K>,
) -> Vec<Pair<'a>> {
    match rest {
        [old, new] if old.is_empty() || new.is_empty() => return Vec::new(),
        [old, new] if old.len() == 1 && new.len() == 1 => {
            let is_equal = old_key(&old[0]).is_some_and(|key| Some(key) == new_key(&new[0]));
            return Vec::from_iter(is_equal.then(|| [old.pop(), new.pop()]));
        }
        _ => {}
    }
    let [old, new] = std::mem::take(rest);
    let mut waiting: FxHashMap<K, VecDeque<usize>> = FxHashMap::default();
    for (index, key) in old.iter().enumerate().filter_map(|(index, line)| Some((index, old_key(line)?))) {
        waiting.entry(key).or_default().push_back(index);
    }
    let mut old: Vec<_> = old.into_iter().map(Some).collect();
    let mut pairs = Vec::new();
    for line in new {
        match new_key(&line).and_then(|key| waiting.get_mut(&key)?.pop_front()) {
            Some(index) => pairs.push([old[index].take(), Some(line)]),
            None => rest[HEAD].push(line),
        }
    }
    rest[BASE] = old.into_iter().flatten().collect();
    pairs
}

/// Lines that have no partner, each as a pair of its own.
pub fn singles(rest: [Vec<Line<'_>>; 2]) -> impl Iterator<Item = Pair<'_>> {
    let [old, new] = rest;
    old.into_iter().map(|line| [Some(line), None]).chain(new.into_iter().map(|line| [None, Some(line)]))
}

/// Groups each side's charges by function and by the call it makes, and pairs each group's lines.
pub fn pairs<'a>(charges: [Vec<Charge<'a>>; 2], sides: &Sides<'a>, edits: &'a Edits) -> Vec<Pair<'a>> {
    let mut groups: BTreeMap<_, [Vec<Charge>; 2]> = BTreeMap::new();
    for (index, (charges, side)) in charges.into_iter().zip(sides).enumerate() {
        for charge in charges {
            let functions = [charge.frame, charge.callee].map(|id| Some(side.identity(id?).function));
            groups.entry(functions).or_default()[index].push(charge);
        }
    }
    let mut pairs = Vec::new();
    for [old, new] in groups.into_values() {
        let mut rest = [lines(old, &sides[BASE]), lines(new, &sides[HEAD])];
        let followed = |line: &Line<'a>| line.location().and_then(|(file, line)| edits.follow(file, line));
        let text = |line: &Line| Some(String::from_iter(line.text?.split_whitespace()));
        let figures = |line: &Line| Some(line.fingerprint());
        let text_and_figures = |line: &Line| text(line).zip(figures(line));
        let place_and_figures = |line: &Line<'a>| line.location().zip(figures(line));
        pairs.extend(take_equal(&mut rest, followed, Line::location));
        pairs.extend(take_equal(&mut rest, text_and_figures, text_and_figures));
        pairs.extend(take_equal(&mut rest, text, text));
        pairs.extend(take_equal(&mut rest, place_and_figures, place_and_figures));
        pairs.extend(take_equal(&mut rest, figures, figures));
        // The remaining lines are paired in order. One that git can follow is left out: it has no partner
        // because it stopped allocating.
        pairs.extend(take_equal(&mut rest, |line| followed(line).is_none().then_some(()), |_| Some(())));
        pairs.extend(singles(rest));
    }
    pairs
}
