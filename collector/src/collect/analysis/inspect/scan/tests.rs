use proptest::prelude::*;

use super::dominators::dominators;
use super::graph::{Graph, Node};
use super::reach::claims;
use probe_alloc::wire::pattern::{PATTERN, PERIOD, Unused};

fn graph(targets: &[Vec<Node>]) -> Graph {
    let mut graph = Graph::default();
    for of_node in targets {
        graph.extend(of_node.iter().copied());
        graph.end_node().unwrap();
    }
    graph
}

/// Whether node 0 leads to each node, without passing `cut`.
fn reached(targets: &[Vec<Node>], cut: Option<Node>) -> Vec<bool> {
    let (mut seen, mut waiting) = (vec![false; targets.len()], vec![0]);
    while let Some(node) = waiting.pop() {
        if Some(node) != cut && !std::mem::replace(&mut seen[node as usize], true) {
            waiting.extend(&targets[node as usize]);
        }
    }
    seen
}

fn graphs() -> impl Strategy<Value = Vec<Vec<Node>>> {
    (1..24_u32).prop_flat_map(|count| {
        proptest::collection::vec(proptest::collection::vec(0..count, 0..4), count as usize)
    })
}

fn unused_after(size: usize, writes: impl IntoIterator<Item = (usize, u8)>) -> u64 {
    let mut block: Vec<u8> = PATTERN.into_iter().cycle().take(size).collect();
    writes.into_iter().for_each(|(at, byte)| block[at] = byte);
    let mut unused = Unused::new(false);
    block.chunks(3 * PERIOD).for_each(|piece| unused.add(piece));
    unused.finish()
}

proptest! {
    #![proptest_config(crate::support::testing::seeded())]

    #[test]
    fn a_dominator_is_a_node_without_which_another_is_not_reached(targets in graphs()) {
        let found = dominators(&graph(&targets), 0);
        let all = reached(&targets, None);
        prop_assert_eq!(found.len() + 1, all.iter().filter(|&&it| it).count());
        for &(node, _) in &found {
            let above = |node: &Node| found.iter().find(|it| it.0 == *node).map(|it| it.1);
            let mut chain: Vec<Node> = std::iter::successors(Some(node), above).collect();
            chain.sort_unstable();
            let needed = (0..targets.len() as Node).filter(|&cut| !reached(&targets, Some(cut))[node as usize]);
            prop_assert_eq!(chain, needed.collect::<Vec<_>>());
        }
    }

    #[test]
    fn every_block_has_a_holder_whatever_is_weak(mut targets in graphs(), weak: u32, is_stack: [bool; 2]) {
        let blocks = targets.len();
        targets.extend([vec![0], vec![blocks as Node / 2]]);
        let mut pointers = graph(&targets);
        for node in 0..pointers.count() {
            pointers.mark_weak(node, |target| weak >> ((node + target) % 32) & 3 == 0);
        }
        let claims = claims(&pointers, &is_stack);
        prop_assert_eq!(dominators(&claims.graph, claims.graph.count() - 1).len(), blocks + 4);
        targets[0].push(blocks as Node / 2);
        let lost: Vec<bool> = reached(&targets, None).into_iter().map(|it| !it).collect();
        prop_assert_eq!(&claims.is_unreachable[..blocks], &lost[..blocks]);
    }

    #[test]
    fn weak_pointers_change_nothing_for_blocks_that_strong_ones_reach(mut targets in graphs(), extra in graphs()) {
        let blocks = targets.len() as Node;
        targets.extend([vec![0], vec![blocks / 2]]);
        let strong = claims(&graph(&targets), &[false, true]);
        let is_held = |node: &Node| !strong.is_unreachable[*node as usize];
        let mut all = targets.clone();
        for (of_node, extra) in all.iter_mut().rev().zip(extra) {
            of_node.extend(extra.into_iter().map(|node| node % blocks).filter(is_held));
        }
        let mut pointers = graph(&all);
        for (node, of_node) in (0..).zip(&targets) {
            pointers.mark_weak(node, |target| !of_node.contains(&target));
        }
        let holders = |graph: &Graph| dominators(graph, graph.count() - 1);
        prop_assert_eq!(holders(&claims(&pointers, &[false, true]).graph), holders(&strong.graph));
    }

    #[test]
    fn text_leaves_exactly_the_rest_unused(text in "[ -~]{0,500}", rest in 0..300_usize) {
        prop_assert_eq!(unused_after(text.len() + rest, text.bytes().enumerate()), rest as u64);
    }
}

#[test]
fn data_that_meets_the_pattern_by_chance_is_used() {
    for byte in 0..=u8::MAX {
        assert!(unused_after(1000, (0..1000).map(|at| (at, byte))) <= 1, "{byte}");
        assert!(unused_after(1000, (0..1000).map(|at| (at, byte.wrapping_add(at as u8)))) <= 1, "{byte}");
    }
    assert_eq!(unused_after(1000, (0..1000).step_by(2).map(|at| (at, 0))), 500);
}

#[test]
fn a_doubly_linked_list_of_a_million_needs_no_deep_stack() {
    const COUNT: Node = 1_000_000;
    let targets: Vec<_> = (0..COUNT).map(|at| vec![(at + 1).min(COUNT - 1), at.saturating_sub(1)]).collect();
    assert!(dominators(&graph(&targets), 0).into_iter().eq((1..COUNT).map(|node| (node, node - 1))));
}
