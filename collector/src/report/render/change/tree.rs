//! A test's matched stacks as a call tree in which a parent includes its children.

use super::phrases::{clipped, plain, signed};
use crate::profile::Metric;
use crate::report::diff::{MatchedFrame, MatchedStack};

const MOST_LINES: usize = 24;
/// A branch is shown if its change is at least this fraction of the largest.
const SHOWN_FRACTION: u128 = 10;

pub struct Node<'a> {
    pub frame: &'a MatchedFrame,
    pub parent: Option<usize>,
    pub base: u64,
    pub head: u64,
    /// The larger side of the stacks that end here.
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
    let (mut children, mut height) = (vec![0; nodes.len()], vec![0; nodes.len()]);
    for (at, node) in nodes.iter().enumerate().rev() {
        if let Some(parent) = node.parent.filter(|_| is_shown[at]) {
            is_shown[parent] = true;
            children[parent] += 1;
            height[parent] = if children[parent] == 1 { height[at] + 1 } else { 0 };
        }
    }

    // Of a long run of frames with one child each, the first two and the last three are enough.
    let (mut rows, mut indent, mut run) = (Vec::new(), vec![0; nodes.len()], vec![0; nodes.len()]);
    for (at, node) in nodes.iter().enumerate().filter(|&(at, _)| is_shown[at]) {
        let Some(parent) = node.parent else { continue };
        run[at] = if children[parent] == 1 && parent != 0 { run[parent] + 1 } else { 0 };
        let is_skipped = run[at] >= 2 && height[at] >= 3 && run[at] + height[at] > 5;
        indent[at] = indent[parent];
        if !is_skipped || run[at] == 2 {
            let name =
                if is_skipped { format!("({} frames)", height[at] - 2) } else { plain(&node.frame.name) };
            rows.push((signed(node.change()), indent[at], clipped(&name, 120)));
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
