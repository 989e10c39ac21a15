//! A test's matched stacks as a call tree in which a parent includes its children.

use super::phrases::{clipped, signed};
use crate::profile::Metric;
use crate::report::diff::{MatchedFrame, MatchedStack};
use crate::report::select::wording::plain;

const MOST_LINES: usize = 24;
/// A branch is shown if its change is at least one part in this many of the largest change.
const SHOWN_FRACTION: u128 = 10;
const MAX_NAME_CHARS: usize = 120;
/// Of a long chain of frames with one child each, this many are shown at its start and its end.
const CHAIN_START: usize = 2;
const CHAIN_END: usize = 3;

pub struct Node<'a> {
    pub frame: &'a MatchedFrame,
    pub parent: Option<usize>,
    pub base: u64,
    pub head: u64,
    /// The width of the stacks that end here, each of which counts with its larger side.
    pub own_width: u64,
}

impl Node<'_> {
    pub fn change(&self) -> i128 {
        i128::from(self.head) - i128::from(self.base)
    }
}

/// The nodes of sorted `stacks` below `root`, depth first.
pub fn nodes<'a>(root: &'a MatchedFrame, stacks: &'a [MatchedStack], metric: Metric) -> Vec<Node<'a>> {
    let node = |frame, parent| Node { frame, parent, base: 0, head: 0, own_width: 0 };
    let (mut nodes, mut path) = (vec![node(root, None)], vec![0]);
    for stack in stacks {
        let shared =
            path[1..].iter().zip(&stack.frames).take_while(|&(&at, frame)| nodes[at].frame == frame).count();
        path.truncate(shared + 1);
        for frame in &stack.frames[shared..] {
            nodes.push(node(frame, path.last().copied()));
            path.push(nodes.len() - 1);
        }
        let (base, head) = (metric.of(&stack.base), metric.of(&stack.head));
        for &at in &path {
            nodes[at].base = nodes[at].base.saturating_add(base);
            nodes[at].head = nodes[at].head.saturating_add(head);
        }
        let leaf = &mut nodes[path[stack.frames.len()]];
        leaf.own_width = leaf.own_width.saturating_add(base.max(head));
    }
    nodes
}

/// The branches that changed most, one frame a line, each line starting with its signed change.
pub fn outline(nodes: &[Node]) -> Vec<String> {
    let size = |node: &Node| node.change().unsigned_abs();
    let least = nodes.iter().map(size).max().unwrap_or(0).div_ceil(SHOWN_FRACTION).max(1);
    let mut is_shown: Vec<bool> = nodes.iter().map(|node| size(node) >= least).collect();
    // `above` and `below` count the frames of a node's chain on either side of it.
    let (mut children, mut below) = (vec![0; nodes.len()], vec![0; nodes.len()]);
    for (at, node) in nodes.iter().enumerate().rev() {
        if let Some(parent) = node.parent.filter(|_| is_shown[at]) {
            is_shown[parent] = true;
            children[parent] += 1;
            below[parent] = if children[parent] == 1 { below[at] + 1 } else { 0 };
        }
    }

    let (mut rows, mut indent, mut above) = (Vec::new(), vec![0; nodes.len()], vec![0; nodes.len()]);
    for (at, node) in nodes.iter().enumerate().filter(|&(at, _)| is_shown[at]) {
        let Some(parent) = node.parent else { continue };
        above[at] = if children[parent] == 1 && parent != 0 { above[parent] + 1 } else { 0 };
        let is_skipped = above[at] >= CHAIN_START
            && below[at] >= CHAIN_END
            && above[at] + below[at] > CHAIN_START + CHAIN_END;
        indent[at] = indent[parent];
        if !is_skipped || above[at] == CHAIN_START {
            let name = if is_skipped {
                format!("({} frames)", below[at] + 1 - CHAIN_END)
            } else {
                plain(&node.frame.name)
            };
            rows.push((signed(node.change()), indent[at], clipped(&name, MAX_NAME_CHARS)));
            indent[at] += 1;
        }
    }
    let width = rows.iter().map(|row| row.0.len()).max().unwrap_or(0);
    let line = |(change, indent, name): &(String, usize, String)| {
        format!("{change:width$}  {}{name}", "  ".repeat(*indent))
    };
    let rest = rows
        .len()
        .checked_sub(MOST_LINES)
        .filter(|&rest| rest > 0)
        .map(|rest| format!("({rest} more frames)"));
    rows.iter().take(MOST_LINES).map(line).chain(rest).collect()
}
