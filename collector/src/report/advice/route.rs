//! What lies between the user's line and the allocator, which decides whether an edit of that line can help.

use std::cell::RefCell;
use std::path::Path;

use rustc_hash::FxHashMap;

use crate::profile::{Frame, FrameId, Origin, StackId, Stacks};
use crate::report::select::SiteKey;
use crate::support::toolchain::stdlib;

#[derive(Clone, Copy, Debug, Default)]
pub struct Route {
    /// The line allocates through a container of std. Otherwise a dependency, or a function such as
    /// `thread::spawn`, makes the block for its own use.
    pub is_direct: bool,
    /// How many `clone`s are under way. With more than one, the block is a part of a larger copy.
    pub clones: u8,
    /// A hash table is growing, which allocates a new block and frees the old one.
    pub is_rehash: bool,
    /// The line of the user's code that called the site's function.
    pub caller: Option<FrameId>,
}

#[derive(Clone, Copy)]
struct Step {
    is_indirect: bool,
    takes_formatter: bool,
    is_clone: bool,
    is_rehash: bool,
}

impl Step {
    fn of(Frame { function, origin, .. }: &Frame) -> Self {
        let is_indirect = match origin {
            Origin::Std => stdlib::allocates_for_itself(function),
            Origin::Region => false,
            _ => true,
        };
        Self {
            is_indirect,
            takes_formatter: stdlib::takes_formatter(function),
            is_clone: stdlib::copies_a_value(function),
            is_rehash: function.contains(stdlib::REHASH),
        }
    }
}

pub struct Routes<'a> {
    stacks: &'a Stacks,
    steps: RefCell<FxHashMap<FrameId, Step>>,
}

impl<'a> Routes<'a> {
    pub fn new(stacks: &'a Stacks) -> Self {
        Self { stacks, steps: RefCell::default() }
    }

    /// The route of a stack that is blamed on `site`. `None` unless that is a line that the user can edit.
    pub fn of(&self, stack: StackId, site: &SiteKey) -> Option<Route> {
        let start = Route { is_direct: true, ..Route::default() };
        let (mut route, mut frames) = (start, self.stacks.outwards(stack));
        let mut steps = self.steps.borrow_mut();
        let is_at_site = |frame: &Frame| frame.line == site.line && frame.file == site.file;
        let mut calls_formatter = false;
        loop {
            let id = frames.next()?;
            let frame = self.stacks.frame(id);
            if frame.origin == Origin::User && is_at_site(frame) {
                break;
            }
            let step = steps.entry(id).or_insert_with(|| Step::of(frame));
            route.is_direct &= !step.is_indirect;
            calls_formatter = step.takes_formatter;
            route.is_rehash |= step.is_rehash;
            route.clones = route.clones.saturating_add(step.is_clone.into());
            if frame.origin == Origin::Allocator {
                route = start;
            }
        }
        // An implementation of `Display` or `Debug` writes into a string that its caller has made.
        route.is_direct &= !calls_formatter;
        let is_caller = |frame: &Frame| frame.origin == Origin::User && !is_at_site(frame);
        Some(Route { caller: frames.find(|&id| is_caller(self.stacks.frame(id))), ..route })
    }
}

/// Whether the site is a known line of a file in the workspace, and not one that a build has generated.
pub fn is_editable(site: &SiteKey) -> bool {
    let is_own = |path: &Path| path.is_relative() && !path.starts_with("target");
    site.line.is_some() && site.file.as_deref().map(Path::new).is_some_and(is_own)
}
