//! Pointers that are probably left over from the stack.
//!
//! A value is built on the stack and then moved, with whatever lay in its gaps. A channel's head is mostly
//! padding, a future has room for variables that it does not have yet, and a thread for its result. Such a
//! pointer is only made weak, so it still holds a block that nothing else does.

use super::graph::{Graph, Node};
use super::types::{Types, pointee};
use crate::profile::{Root, RootKind};

/// std pads the parts of a channel's head to this.
const CACHE_LINE_BYTES: u64 = 128;
const MAX_HEAD_BYTES: u64 = 1024;

fn is_channel_head(types: &mut Types, node: Node) -> bool {
    let (start, block) = &types.blocks.list[node as usize];
    (start | block.size).is_multiple_of(CACHE_LINE_BYTES)
        && block.size <= MAX_HEAD_BYTES
        && types.of(node).is_some_and(|type_| type_.starts_with("Channel<"))
}

fn is_future(types: &mut Types, node: Node) -> bool {
    types.of(node).is_some_and(|type_| type_.contains("{async "))
}

fn is_thread_result(types: &mut Types, node: Node) -> bool {
    types.of(node).is_some_and(|type_| type_.starts_with("Arc<Packet<")) && types.is_of_std_thread(node)
}

/// How many strong pointers lead to each block. `counts` picks the pointers, by their source and target.
fn count_pointers(graph: &Graph, mut counts: impl FnMut(Node, Node) -> bool) -> Vec<u32> {
    let mut pointers = vec![0; graph.count() as usize];
    for node in 0..graph.count() {
        for (target, _) in graph.edges(node).filter(|&(target, is_weak)| !is_weak && target != node) {
            pointers[target as usize] += u32::from(counts(node, target));
        }
    }
    pointers
}

/// Makes the stale pointers weak. `first_words` has each block's first word, which in an `Arc` or `Rc` is
/// the number of its owners.
pub fn mark(graph: &mut Graph, types: &mut Types, roots: &[Root], first_words: &[u32]) {
    let blocks = types.blocks.list.len() as Node;
    let all = count_pointers(graph, |_, _| true);
    let is_contested = |target: Node| all[target as usize] > 1;
    for node in 0..blocks {
        if graph.edges(node).any(|(target, _)| is_contested(target)) && is_channel_head(types, node) {
            let is_part = |type_: &str| type_.starts_with("Channel<") || type_ == "Vec<Entry>";
            graph.mark_weak(node, |target| types.of(target).is_some_and(|type_| !is_part(&type_)));
        }
    }
    let mut give_way = |has_room: fn(&mut Types, Node) -> bool, may_own: fn(&Root) -> bool| {
        let firm = count_pointers(graph, |node, target| match node.checked_sub(blocks) {
            Some(root) => may_own(&roots[root as usize]),
            None => is_contested(target) && !has_room(types, node),
        });
        for node in 0..blocks {
            if graph.edges(node).any(|(target, _)| is_contested(target)) && has_room(types, node) {
                graph.mark_weak(node, |target| {
                    let is_counted = types.of(target).is_none_or(|type_| pointee(&type_).is_some());
                    firm[target as usize] >= if is_counted { first_words[target as usize].max(1) } else { 1 }
                });
            }
        }
    };
    // A stack borrows from the future that it polls, but never from a thread's result.
    give_way(is_thread_result, |_| true);
    give_way(is_future, |root| root.kind != RootKind::Stack);
}
