//! The types of live blocks. Each site's type is looked up when it is first needed.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::contents::Blocks;
use super::graph::Node;
use crate::collect::attribute::Books;
use crate::collect::event::{ProcessId, Trace};
use crate::collect::ledger::TallyId;
use crate::collect::symbolize::Binary;
use crate::profile::Origin;
use crate::support::toolchain::stdlib;

/// `T` for `Arc<T>` and `Rc<T>`.
pub fn pointee(type_: &str) -> Option<&str> {
    type_.strip_prefix("Arc<").or_else(|| type_.strip_prefix("Rc<"))?.strip_suffix('>')
}

pub struct Types<'a, 'b> {
    pub blocks: &'a Blocks,
    trace: &'a Trace,
    books: &'a mut Books<'b>,
    known: FxHashMap<TallyId, Option<Arc<str>>>,
}

impl<'a, 'b> Types<'a, 'b> {
    pub fn new(trace: &'a Trace, books: &'a mut Books<'b>, blocks: &'a Blocks) -> Self {
        Self { blocks, trace, books, known: FxHashMap::default() }
    }

    /// The type of a block, if that is known. A root has none.
    pub fn of(&mut self, node: Node) -> Option<Arc<str>> {
        let tally = self.blocks.list.get(node as usize)?.1.tally?;
        let Books { resolver, ledger, .. } = self.books;
        self.known
            .entry(tally)
            .or_insert_with(|| resolver.type_of(self.trace, ledger.stack_of(tally)))
            .clone()
    }

    /// Whether `std::thread` made the block for itself. The stack must tell, since a type's name has no module.
    pub fn is_of_std_thread(&mut self, node: Node) -> bool {
        let Some(tally) = self.blocks.list.get(node as usize).and_then(|it| it.1.tally) else { return false };
        let Books { resolver, ledger, .. } = self.books;
        let stack = resolver.stack(self.trace, ledger.stack_of(tally), &[]).id;
        let frames = resolver.stacks.frame_ids(stack).into_iter().rev().map(|id| resolver.stacks.frame(id));
        frames
            .take_while(|frame| !matches!(frame.origin, Origin::User | Origin::Dependency))
            .any(|frame| stdlib::is_in_thread_module(&frame.function))
    }

    pub fn program(&mut self, process: ProcessId) -> Option<Arc<Binary>> {
        self.books.resolver.program(self.trace, process)
    }
}
