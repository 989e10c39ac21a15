//! The source line to blame for a stack, and a test's figures by such line.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Types, View};
use crate::profile::{FrameId, Metric, Origin, Site, Test};

/// The position, among trimmed frames, of the innermost user or dependency frame.
pub(super) fn blame(view: &View, frames: &[FrameId]) -> Option<usize> {
    frames.iter().rposition(|&id| view.frame(id).origin.is_blamable())
}

/// Like [`blame`], but a call into an async runtime is its caller's doing, as one into std is.
pub fn blame_caller(view: &View, frames: &[FrameId]) -> Option<usize> {
    let is_caller = |&id: &FrameId| view.frame(id).origin.is_blamable() && !view.is_async_runtime(id);
    frames.iter().rposition(is_caller).or_else(|| blame(view, frames))
}

/// Like [`blame`], but a frame of the user's own code wins over a dependency's.
pub(super) fn blame_user(view: &View, frames: &[FrameId]) -> Option<usize> {
    frames
        .iter()
        .rposition(|&id| view.frame(id).origin == Origin::User)
        .or_else(|| blame_caller(view, frames))
}

/// Everything that a test allocated through one call on one line.
#[derive(Clone, Debug)]
pub struct Line {
    pub function: Arc<str>,
    /// `file:line`.
    pub location: Option<String>,
    /// The function that this line calls on the way to the allocator.
    pub call: Option<Arc<str>>,
    /// The innermost region around it.
    pub region: Option<Arc<str>>,
    /// The sum over its stacks.
    pub figures: Site,
    /// By the metric that the lines are ranked by.
    pub types: Types,
    /// Where its stacks are among the test's sites.
    pub sites: Vec<usize>,
}

/// A test's lines in the user's code, heaviest first by `metric`.
pub fn lines(view: &View, test: &Test, metric: Metric) -> Vec<Line> {
    let mut sums: BTreeMap<_, (Site, Types, Vec<usize>)> = BTreeMap::new();
    for (index, site) in test.sites.iter().enumerate().filter(|(_, site)| !site.is_from_rerun()) {
        let frames = view.frame_ids(site.stack);
        let at = blame_user(view, &frames).or(frames.len().checked_sub(1));
        let frame = at.map(|at| view.frame(frames[at]));
        let key = (
            at.map_or_else(|| view.nothing().into(), |at| view.name(frames[at])),
            frame.and_then(|frame| frame.location()),
            at.and_then(|at| frames.get(at + 1)).map(|&id| view.name(id)),
            frames.iter().rfind(|&&id| view.frame(id).origin == Origin::Region).map(|&id| view.name(id)),
        );
        let (figures, types, sites) = sums.entry(key).or_default();
        figures.absorb(site);
        types.add(site, metric);
        sites.push(index);
    }
    let mut lines: Vec<Line> = sums
        .into_iter()
        .map(|((function, location, call, region), (figures, types, sites))| Line {
            function,
            location,
            call,
            region,
            figures,
            types,
            sites,
        })
        .collect();
    lines.sort_by_key(|line| std::cmp::Reverse(metric.of(&line.figures)));
    lines
}
