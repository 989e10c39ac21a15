//! The frames and stacks that a page's flamegraphs share.

use rustc_hash::FxHashMap;

use super::data;
use crate::profile::{Frame, FrameId, Metric, Origin, Test};
use crate::report::render::table::Table;
use crate::report::select::wording::plain;
use crate::report::select::{FoldMemory, View};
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
}

/// Copies the stacks of one profile into the tables.
pub struct StackReader<'a> {
    view: &'a View<'a>,
    frames: FxHashMap<FrameId, u32>,
}

impl<'a> StackReader<'a> {
    pub fn new(view: &'a View<'a>) -> Self {
        Self { view, frames: FxHashMap::default() }
    }

    /// Gives `shown` the stacks of `test`. On a page with both scopes, the library's are stored apart.
    pub fn read(
        &mut self,
        tables: &mut StackTables,
        test: &Test,
        metrics: &[Metric],
        shown: &mut data::Test,
    ) {
        let (view, mut memory) = (self.view, FoldMemory::default());
        for site in &test.sites {
            let stack = view.fold(site.stack, &mut memory, 0, |caller, id| {
                let frame = view.frame(id);
                let index = self
                    .frames
                    .entry(id)
                    .or_insert_with(|| tables.frame(&view.name(id), frame.origin, frame));
                tables.stacks.child(caller, *index)
            });
            let library = shown.library.as_mut().filter(|_| test.knows_library && site.library);
            let figures = metrics.iter().map(|metric| metric.of(site)).collect();
            library.unwrap_or(&mut shown.selected).stacks.push((stack, figures));
        }
    }
}
