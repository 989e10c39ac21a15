//! Stacks summed by the names on them, and the folded text format.

use std::hash::{Hash, Hasher};
use std::io::{self, Write};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Request;
use super::prune::Pruning;
use super::table::Table;
use crate::profile::{FrameId, Origin};
use crate::report::select::FoldMemory;
use crate::support::text::printable;
use crate::support::tree::Tree;

/// [`Folded::limit_depth`] leaves at least this many frames.
const ALWAYS_DRAWN_DEPTH: usize = 256;

/// A frame's name and origin. The first of each stack is the test's label, as a marker.
pub type Named = (Arc<str>, Origin);

/// The requested metric by stack. Stacks whose value is zero or unknown are left out.
#[derive(Default)]
pub struct Folded {
    pub names: Vec<Named>,
    /// The call tree, whose labels are indexes into `names`.
    tree: Tree<1>,
    /// The summed value of the stacks that end at each node.
    sums: FxHashMap<u32, u64>,
}

impl Hash for Folded {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let node = |(node, edge): (u32, (u32, u32))| (edge, self.sums.get(&node).copied().unwrap_or(0));
        let nodes = (1..).zip(self.tree.edges()).map(node);
        let numbers = Vec::from_iter(
            nodes.flat_map(|((caller, name), sum)| [u64::from(caller) << 32 | u64::from(name), sum]),
        );
        (&self.names, numbers, self.sums.get(&0)).hash(state);
    }
}

fn add(sums: &mut FxHashMap<u32, u64>, node: u32, value: u64) {
    let sum = sums.entry(node).or_default();
    *sum = sum.saturating_add(value);
}

impl Folded {
    pub fn new(request: &Request) -> Self {
        let view = &request.view;
        let (mut names, mut tree, mut sums) = (Table::default(), Tree::default(), FxHashMap::default());
        let mut by_frame: FxHashMap<FrameId, u32> = FxHashMap::default();
        for test in request.tests.iter().filter(|test| request.metric.is_known(test.coverage)) {
            let label = names.insert((Arc::clone(&test.label), Origin::Marker));
            let (mut memory, mut root) = (FoldMemory::default(), None);
            for site in test.sites.iter().filter(|site| request.metric.of(site) > 0) {
                let root = *root.get_or_insert_with(|| tree.child(0, label));
                let node = view.fold(site.stack, &mut memory, root, |caller, id| {
                    let name = by_frame
                        .entry(id)
                        .or_insert_with(|| names.insert((view.name(id), view.frame(id).origin)));
                    tree.child(caller, *name)
                });
                add(&mut sums, node, request.metric.of(site));
            }
        }
        Self { names: names.values().into_iter().cloned().collect(), tree, sums }
    }

    /// Adds a frame with a name of its own, and returns its node. The root is node 0.
    pub fn push(&mut self, caller: u32, name: Named) -> u32 {
        self.names.push(name);
        self.tree.child(caller, self.names.len() as u32 - 1)
    }

    /// Adds a stack that ends at `node`.
    pub fn add(&mut self, node: u32, value: u64) {
        if value > 0 {
            add(&mut self.sums, node, value);
        }
    }

    pub fn total(&self) -> u64 {
        self.sums.values().copied().fold(0, u64::saturating_add)
    }

    /// Cuts the lightest stacks short at a caller, until at most `max_frames` frames are left. Returns an
    /// upper bound on the value of any frame that was left out.
    pub fn prune(&mut self, max_frames: usize) -> f32 {
        if self.tree.count() <= max_frames {
            return 0.0;
        }
        let ends = self.sums.iter().map(|(&node, &sum)| (node, sum as f32));
        let pruning = Pruning::new(&self.tree, ends, max_frames);
        for (node, sum) in std::mem::take(&mut self.sums) {
            add(&mut self.sums, pruning.nearest_kept(&self.tree, node), sum);
        }
        pruning.least
    }

    /// Cuts the deepest stacks short, until the lines of [`Self::for_each`] take at most about `max_bytes`.
    /// Returns the depth that is left, unless nothing was cut.
    pub fn limit_depth(&mut self, max_bytes: usize) -> Option<usize> {
        let mut lines = vec![(0, 0)];
        for (caller, name) in self.tree.edges() {
            let (depth, bytes) = lines[caller as usize];
            lines.push((depth + 1, bytes + self.names[name as usize].0.len()));
        }
        let mut ends = Vec::from_iter(self.sums.keys().map(|&node| lines[node as usize]));
        ends.sort_unstable();
        let mut total = 0;
        let (depth, _) = *ends.iter().find(|&&(depth, bytes)| {
            total += bytes;
            total > max_bytes && depth > ALWAYS_DRAWN_DEPTH
        })?;
        let mut kept = vec![0];
        for (node, (caller, _)) in (1..).zip(self.tree.edges()) {
            kept.push(if lines[node as usize].0 > depth { kept[caller as usize] } else { node });
        }
        for (node, sum) in std::mem::take(&mut self.sums) {
            add(&mut self.sums, kept[node as usize], sum);
        }
        Some(depth).filter(|&depth| ends.last().is_some_and(|deepest| deepest.0 > depth))
    }

    /// Visits each stack in the order of its names, as its `texts` joined by `;`, with its sum.
    /// There is one text for each of `names`.
    pub fn for_each(&self, texts: &[String], mut visit: impl FnMut(&str, u64)) {
        let (mut line, mut lengths) = (String::new(), vec![0]);
        // Pruning can leave out whole tests.
        if let Some(&sum) = self.sums.get(&0) {
            visit("(narrow frames)", sum);
        }
        self.tree.walk_by_labels(&self.names, |node, depth, name| {
            line.truncate(lengths[depth]);
            line.push_str(&texts[name as usize]);
            if let Some(&sum) = self.sums.get(&node) {
                visit(&line, sum);
            }
            line.push(';');
            lengths.truncate(depth + 1);
            lengths.push(line.len());
        });
    }
}

/// Writes the folded format. It has no escapes, so two things that readers would misparse are replaced by
/// look-alikes: a `;` by a full-width one, and a space before digits at the end of a stack by a no-break
/// space.
pub fn write(request: &Request, out: &mut dyn Write) -> io::Result<()> {
    let folded = Folded::new(request);
    let texts: Vec<String> =
        folded.names.iter().map(|(name, _)| printable(name).replace(';', "\u{ff1b}")).collect();
    let mut write_line = |line: &str, value| {
        let before_digits = line.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
        match before_digits.strip_suffix(' ') {
            Some(start) => writeln!(out, "{start}\u{a0}{} {value}", &line[before_digits.len()..]),
            None => writeln!(out, "{line} {value}"),
        }
    };
    let mut result = Ok(());
    folded.for_each(&texts, |line, value| {
        if result.is_ok() {
            result = write_line(line, value);
        }
    });
    result
}
