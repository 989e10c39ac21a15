//! One scan of a stopped program's heap.
//!
//! Any aligned word that points into a block, or just past its end, counts as a pointer to it. `contents` reads
//! the blocks, the program's `mappings` among them, and `roots` all other memory, which gives a `graph`. The
//! blocks' `types` show which pointers are `weak` or `stale`. `reach` keeps only the pointers with the best
//! claim to each block. The `dominators` in that graph give the `paths` to the `holders`. A `census` reads the
//! blocks once more, by their types.

mod census;
mod contents;
mod dominators;
mod graph;
mod holders;
mod mappings;
mod paths;
mod reach;
mod roots;
mod stale;
#[cfg(test)]
mod tests;
mod types;
mod weak;
mod zones;

use anyhow::Result;

use super::freeze::Frozen;
use super::heap::{Heap, HeapBlock};
use crate::collect::attribute::Books;
use crate::collect::event::Trace;
use crate::profile::{Root, RootKind};
use crate::support::procfs::{AddressSpace, Pid};
pub use census::{Suspects, TypedHeap, UsedBytes};
use contents::{Blocks, Reader};
use graph::{Graph, Node};
use mappings::Mappings;
pub use roots::Scanner;
use types::Types;
use weak::Counts;

/// A program whose threads are all stopped.
pub struct Program<'a> {
    pub trace: &'a Trace,
    pub heap: &'a Heap,
    pub space: &'a AddressSpace,
    pub frozen: &'a Frozen,
    /// A thread whose functions have all returned, so that its stack and registers hold nothing.
    pub finished: Option<Pid>,
}

/// All that had to be read while the program was stopped. The graph's nodes are the blocks, and then the roots.
pub struct Scan {
    blocks: Vec<(u64, HeapBlock)>,
    /// How many bytes of each block were never written. It is empty unless that was asked for.
    unused: Vec<u64>,
    roots: Vec<Root>,
    graph: Graph,
}

impl Scan {
    pub fn new(
        scanner: &mut Scanner,
        program: &Program,
        books: &mut Books,
        counts_unused: bool,
    ) -> Result<Self> {
        let Mappings { blocks: mut list, parts, followers } =
            Mappings::of(&books.ledger, program.heap.process);
        list.extend(program.heap.blocks(&books.ledger));
        let blocks = Blocks::new(list);
        let head_of = |node: Node| {
            let part = parts.get(&blocks.list[node as usize].0);
            part.and_then(|part| blocks.held_by(part.head)).unwrap_or(node)
        };
        let (mut graph, mut reader) = (Graph::default(), Reader::new(program.space));
        let mut types = Types::new(program.trace, books, &blocks);
        let (mut counts, mut unused, mut first_words) = (Counts::default(), Vec::new(), Vec::new());
        let mut addresses = Vec::new();
        for node in 0..blocks.list.len() {
            let mut header = None;
            let mut note =
                |bytes: &[u8]| addresses.extend(blocks.addresses_in(bytes).map(|(_, address)| address));
            let left = if let Some(part) = parts.get(&blocks.list[node].0) {
                if part.is_readable {
                    reader.read_pages(blocks.addresses(node), |_| false, |_, _, bytes| note(bytes))?;
                }
                let rest = followers.get(&blocks.list[node].0).into_iter().flatten();
                graph.extend(rest.filter_map(|&start| blocks.held_by(start)));
                counts_unused.then_some(0)
            } else {
                reader.read_block(&blocks, node, counts_unused, |bytes| {
                    header = header.or(bytes
                        .as_chunks()
                        .0
                        .first_chunk()
                        .map(|words| words.map(u64::from_ne_bytes)));
                    note(bytes);
                })?
            };
            // Sorted, the targets of a large table are looked up and later visited in the order of memory, which is quicker.
            addresses.sort_unstable();
            graph.extend(addresses.drain(..).filter_map(|address| blocks.held_by(address)).map(head_of));
            unused.extend(left);
            first_words.push(header.map_or(0, |[first, _]| first.try_into().unwrap_or(u32::MAX)));
            if header.is_some_and(|header| counts.note(&mut types, node as Node, header)) {
                graph.forget_edges();
            }
            graph.end_node()?;
        }
        let mut roots = Vec::new();
        for (root, targets) in scanner.roots(program, &blocks, &mut reader)?.targets {
            graph.extend(targets.into_iter().map(head_of));
            graph.end_node()?;
            roots.push(root);
        }
        counts.mark_weak(&mut graph, &mut types, program.heap.process, &roots);
        stale::mark(&mut graph, &mut types, &roots, &first_words);
        Ok(Self { blocks: blocks.list, unused, roots, graph })
    }

    pub fn into_holders(self) -> holders::Holders {
        let Self { blocks, unused, mut roots, graph } = self;
        let is_stack: Vec<bool> = roots.iter().map(|root| root.kind == RootKind::Stack).collect();
        let claims = reach::claims(&graph, &is_stack);
        drop(graph);
        let lost = |name, is_cycle| Root { kind: RootKind::Unreachable, name, module: None, is_cycle };
        roots.extend([lost("no pointer".into(), false), lost("a cycle".into(), true)]);
        holders::Holders::new(blocks, unused, roots, claims)
    }
}
