//! From the dominator of each block to one account's holders.
//!
//! Blocks whose dominators were allocated at the same places, under the same root, are one holder.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::dominators::dominators;
use super::graph::{Graph, NONE, Node};
use super::paths::Paths;
use super::reach::Claims;
use crate::collect::analysis::inspect::findings::{Findings, Scanned};
use crate::collect::analysis::inspect::heap::HeapBlock;
use crate::collect::attribute::Books;
use crate::collect::event::{RawStack, Trace};
use crate::collect::ledger::{AccountId, Ledger, TallyId};
use crate::collect::symbolize::cached_by_libc;
use crate::profile::{FrameId, Moment, Origin, Root, RootKind, Snapshot};
use crate::support::toolchain::stdlib;

/// If several roots share a block, this many of them are named.
const NAMED: usize = 3;

type Sharers = [Node; NAMED + 1];

pub struct Holders {
    blocks: Vec<(u64, HeapBlock)>,
    unused: Vec<u64>,
    roots: Vec<Root>,
    is_unreachable: Vec<bool>,
    /// Each node with its immediate dominator. A dominator is listed before the nodes that it dominates.
    dominators: Vec<(Node, Node)>,
    /// For each node, some of the roots that lead to it. It is empty if no block has several.
    sharers: Vec<Sharers>,
}

fn sharers(graph: &Graph, roots: std::ops::Range<Node>) -> Vec<Sharers> {
    let mut sharers = vec![[NONE; NAMED + 1]; graph.count() as usize];
    for root in roots {
        let add = |node: Node, _| {
            let place = sharers[node as usize].iter_mut().find(|it| [root, NONE].contains(it));
            place.is_some_and(|place| std::mem::replace(place, root) == NONE)
        };
        graph.walk(root, add, |_| {});
    }
    sharers
}

/// Two stacks are the same place if they have the same type, and the same frames that a report could blame.
pub fn place_of(trace: &Trace, books: &mut Books, stack: RawStack) -> (Option<Arc<str>>, Vec<FrameId>) {
    let resolver = &mut books.resolver;
    let (type_, id) = (resolver.type_of(trace, stack), resolver.stack(trace, stack, &[]).id);
    let frame = |id| resolver.stacks.frame(id);
    let mut frames = resolver.stacks.frame_ids(id);
    frames.truncate(
        frames.iter().position(|&id| frame(id).origin == Origin::Allocator).unwrap_or(frames.len()),
    );
    let is_written = |id| !stdlib::is_clone(&frame(id).function);
    let origin = [Origin::User, Origin::Dependency]
        .into_iter()
        .find(|&it| frames.iter().any(|&id| frame(id).origin == it));
    frames.retain(|&id| origin.is_none_or(|origin| frame(id).origin == origin));
    let blamed = frames.iter().rposition(|&id| is_written(id)).unwrap_or(0);
    (type_, frames.get(blamed).into_iter().chain(frames.last()).copied().collect())
}

impl Holders {
    pub fn new(blocks: Vec<(u64, HeapBlock)>, unused: Vec<u64>, roots: Vec<Root>, claims: Claims) -> Self {
        let (first_root, top) = (blocks.len() as Node, claims.graph.count() - 1);
        let dominators = dominators(&claims.graph, top);
        let has_shared = dominators.iter().any(|&(node, dominator)| node < first_root && dominator == top);
        let sharers = if has_shared { sharers(&claims.graph, first_root..top) } else { Vec::new() };
        Self { blocks, unused, roots, is_unreachable: claims.is_unreachable, dominators, sharers }
    }

    /// The blocks that count for the account, each with its node and tally.
    fn of(&self, ledger: &Ledger, account: AccountId) -> impl Iterator<Item = (usize, TallyId, &HeapBlock)> {
        let owned = self.blocks.iter().enumerate().filter_map(|(at, (_, it))| Some((at, it.tally?, it)));
        owned.filter(move |&(_, tally, block)| {
            ledger.account_of(tally) == account && (block.bytes > 0 || !ledger.is_mapping(tally))
        })
    }

    /// Adds what the account's live blocks leave unused, and those that are unreachable.
    pub fn settle(&self, ledger: &Ledger, account: AccountId, findings: &mut Findings) {
        for (node, tally, block) in self.of(ledger, account) {
            if !ledger.is_mapping(tally) {
                findings.count_unused(tally, block, self.unused[node]);
            }
            if self.is_unreachable[node] {
                let site = findings.sites.entry(tally).or_default();
                site.unreachable = site.unreachable.saturating_add(block.bytes);
            }
        }
    }

    fn several(&self, sharers: Sharers) -> Root {
        let root = |&node: &Node| self.roots.get((node as usize).checked_sub(self.blocks.len())?);
        let mut names: Vec<&str> = sharers.iter().filter_map(root).map(|root| &*root.name).collect();
        let last = if names.len() > NAMED { names.pop().and(Some("others")) } else { names.pop() };
        let name = format!("{} and {}", names.join(", "), last.unwrap_or_default());
        Root { kind: RootKind::Several, name, module: None, is_cycle: false }
    }

    /// The account's tallies whose live blocks libc keeps for itself.
    fn of_libc(&self, trace: &Trace, books: &mut Books, account: AccountId) -> FxHashSet<TallyId> {
        let Books { ledger, resolver, .. } = books;
        let tallies =
            Vec::from_iter(FxHashSet::from_iter(self.of(ledger, account).map(|(_, tally, _)| tally)));
        let live =
            Vec::from_iter(tallies.iter().map(|&it| resolver.stack(trace, ledger.stack_of(it), &[]).id));
        let cached = cached_by_libc(&resolver.stacks, &live);
        tallies.into_iter().zip(live).filter(|(_, stack)| cached.contains(stack)).map(|it| it.0).collect()
    }

    pub fn snapshot(&self, trace: &Trace, books: &mut Books, account: AccountId, at: Moment) -> Scanned {
        let count = self.blocks.len() + self.roots.len() + 1;
        let mut is_needed = vec![false; count];
        self.of(&books.ledger, account).for_each(|(node, ..)| is_needed[node] = true);
        for &(node, dominator) in self.dominators.iter().rev() {
            is_needed[dominator as usize] |= is_needed[node as usize];
        }

        let (mut paths, mut step_of, mut roots) = (Paths::default(), vec![0_u32; count], self.roots.clone());
        let (mut places, mut by_frames, mut by_stack) =
            (Vec::new(), FxHashMap::default(), FxHashMap::default());
        let mut by_sharers = FxHashMap::default();
        for &(node, dominator) in self.dominators.iter().filter(|it| is_needed[it.0 as usize]) {
            let Some((_, block)) = self.blocks.get(node as usize) else {
                step_of[node as usize] = paths.step(None, node - self.blocks.len() as Node) as u32;
                continue;
            };
            let before = if dominator as usize == count - 1 {
                let root = *by_sharers.entry(self.sharers[node as usize]).or_insert_with_key(|&sharers| {
                    roots.push(self.several(sharers));
                    roots.len() as u32 - 1
                });
                paths.step(None, root)
            } else {
                step_of[dominator as usize] as usize
            };
            let stack = block.tally.map_or(RawStack::NONE, |tally| books.ledger.stack_of(tally));
            let place = *by_stack.entry(stack).or_insert_with(|| {
                let is_mapped = block.tally.is_some_and(|tally| books.ledger.is_mapping(tally));
                *by_frames.entry((place_of(trace, books, stack), is_mapped)).or_insert_with(|| {
                    places.push((stack, is_mapped));
                    places.len() as u32 - 1
                })
            });
            step_of[node as usize] = paths.step(Some(before), place) as u32;
        }
        // The holders at a test's end add up to its leaks, which libc's own blocks are not among.
        let of_libc =
            if at == Moment::End { self.of_libc(trace, books, account) } else { FxHashSet::default() };
        for (node, _, block) in self.of(&books.ledger, account).filter(|it| !of_libc.contains(&it.1)) {
            paths.add_block(step_of[node] as usize, block.bytes);
        }
        Scanned { snapshot: Snapshot { holders: paths.into_holders(&roots), ..Snapshot::empty(at) }, places }
    }
}
