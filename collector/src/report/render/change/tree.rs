//! A test's call tree as a short outline of its change.

use super::phrases::{clipped, signed};
use crate::report::diff::CallNode;
use crate::report::select::wording::plain;

const MOST_LINES: usize = 24;
/// A branch is shown if its change is at least one part in this many of the largest change.
const SHOWN_FRACTION: u128 = 10;
const MAX_NAME_CHARS: usize = 120;
/// Of a long chain of frames with one child each, this many are shown at its start and its end.
const CHAIN_START: usize = 2;
const CHAIN_END: usize = 3;

/// The branches that changed most, one frame a line, each line starting with its signed change.
pub fn outline(nodes: &[CallNode]) -> Vec<String> {
    let size = |node: &CallNode| node.change().unsigned_abs();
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
