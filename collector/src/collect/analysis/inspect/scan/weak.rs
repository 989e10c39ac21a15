//! Telling a `Weak` from an `Arc` or `Rc`, which are the same in memory.
//!
//! A pointer is weak if its holder's type has only `Weak`s of its target. Where types do not tell, the
//! target's counts may: once its strong references are all found, the others are weak.

use rustc_hash::{FxHashMap, FxHashSet};

use super::graph::{Graph, Node};
use super::types::{Types, pointee};
use crate::collect::event::ProcessId;
use crate::collect::ledger::TallyId;
use crate::collect::symbolize::{Reference, References};
use crate::profile::Root;

/// A larger word is not a reference count.
const MAX_COUNT: u64 = 1 << 32;

/// What kind of node holds a pointer: `Ok` with a block's tally, or `Err` with a root's node.
type Holder = Result<Option<TallyId>, Node>;

/// The blocks that have weak references.
#[derive(Default)]
pub struct Counts {
    /// The count of strong references in each of those blocks.
    strong: FxHashMap<Node, u64>,
}

/// Whether the pointers to `target` among these are weak. `None` if some are and some are not.
fn are_weak(references: &[Reference], target: &str) -> Option<bool> {
    let agree = |is_wanted: &dyn Fn(&&Reference) -> bool| {
        let mut kinds = references.iter().filter(is_wanted).map(|it| it.is_weak);
        kinds.next().map(|first| kinds.all(|it| it == first).then_some(first))
    };
    agree(&|it| it.target == target).or_else(|| agree(&|it| it.target.starts_with("dyn ")))?
}

fn holder(types: &Types, node: Node) -> Holder {
    types.blocks.list.get(node as usize).map(|(_, block)| block.tally).ok_or(node)
}

impl Counts {
    /// Takes a block's first two words. Returns whether its value has been dropped, so that it holds nothing.
    pub fn note(&mut self, types: &mut Types, node: Node, [strong, weak]: [u64; 2]) -> bool {
        // The strong references together count as one weak one.
        let has_weak = strong < MAX_COUNT && (1 + strong.min(1)..MAX_COUNT).contains(&weak);
        let is_counted = has_weak && types.of(node).is_some_and(|type_| pointee(&type_).is_some());
        self.strong.extend(is_counted.then_some((node, strong)));
        is_counted && strong == 0
    }

    pub fn mark_weak(self, graph: &mut Graph, types: &mut Types, process: ProcessId, roots: &[Root]) {
        if self.strong.is_empty() {
            return;
        }
        let binary = types.program(process);
        let none = References::default();
        let known = binary.as_ref().map_or(&none, |binary| binary.references());
        // Whether the types say that a pointer is weak, for each kind of holder and of target.
        let mut verdicts: FxHashMap<(Holder, Holder), Option<bool>> = FxHashMap::default();
        let mut outlive_values = FxHashSet::default();
        let mut found_strong: FxHashMap<Node, u64> = FxHashMap::default();
        for node in 0..graph.count() {
            for &target in graph.targets(node) {
                let Some(&strong) = self.strong.get(&target) else { continue };
                let kinds = (holder(types, node), holder(types, target));
                let verdict = *verdicts.entry(kinds).or_insert_with(|| {
                    let references = if let Err(root) = kinds.0 {
                        let Root { module, name, .. } = &roots[root as usize - types.blocks.list.len()];
                        known.in_variable(&format!("{}::{name}", module.as_ref()?))
                    } else {
                        let type_ = types.of(node)?;
                        known.in_type(pointee(&type_).unwrap_or(&type_))
                    };
                    are_weak(&references, pointee(&types.of(target)?)?)
                });
                *found_strong.entry(target).or_default() += u64::from(verdict == Some(false));
                outlive_values.extend((strong == 0 && kinds.0.is_ok()).then_some(kinds));
            }
        }
        for node in 0..graph.count() {
            graph.mark_weak(node, |target| {
                self.strong.get(&target).is_some_and(|&strong| {
                    let kinds = (holder(types, node), holder(types, target));
                    let by_counts = || found_strong[&target] >= strong || outlive_values.contains(&kinds);
                    verdicts[&kinds].unwrap_or_else(by_counts)
                })
            });
        }
    }
}
