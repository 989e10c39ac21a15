//! The frames and stacks that a page's flamegraphs share.

use rustc_hash::FxHashMap;

use super::data::{self, StackFigures};
use crate::profile::{Frame, FrameId, Metric, Origin, Site, StackId};
use crate::report::render::table::Table;
use crate::report::select::View;
use crate::report::select::wording::plain;
use crate::support::tree::Tree;

#[derive(Default)]
pub struct StackTables {
    pub frames: Table<data::Frame>,
    pub stacks: Tree<1>,
}

impl StackTables {
    /// Adds a frame with this name and origin, at the file and line of `frame`.
    pub fn frame(&mut self, name: &str, origin: Origin, frame: &Frame) -> u32 {
        self.frames.insert((plain(name), frame.location().as_deref().map(plain), origin))
    }

    /// Adds the stack of these frames, outermost first.
    pub fn stack(&mut self, frames: &[u32]) -> u32 {
        frames.iter().fold(0, |caller, &frame| self.stacks.child(caller, frame))
    }
}

/// Copies the stacks of one profile into the tables, and trims each of them only once.
pub struct StackReader<'a> {
    view: &'a View<'a>,
    frames: FxHashMap<FrameId, u32>,
    stacks: FxHashMap<StackId, u32>,
}

impl<'a> StackReader<'a> {
    pub fn new(view: &'a View<'a>) -> Self {
        Self { view, frames: FxHashMap::default(), stacks: FxHashMap::default() }
    }

    pub fn read(&mut self, tables: &mut StackTables, site: &Site, metrics: &[Metric]) -> StackFigures {
        let view = self.view;
        let stack = *self.stacks.entry(site.stack).or_insert_with(|| {
            let index = |id| {
                let frame = view.frame(id);
                *self.frames.entry(id).or_insert_with(|| tables.frame(&view.name(id), frame.origin, frame))
            };
            let frames: Vec<u32> = view.frame_ids(site.stack).into_iter().map(index).collect();
            tables.stack(&frames)
        });
        (stack, metrics.iter().map(|metric| metric.of(site)).collect())
    }
}
