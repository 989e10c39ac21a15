//! The one order in which a profile is stored, whatever order it was built in.

use super::{FrameId, Profile, Site, StackId, Stacks};

impl Profile {
    /// Sorts tests, sites, frames and stacks, joins sites of equal stack, and drops unused stacks.
    pub fn sorted(mut self) -> Self {
        let used = self.tests.iter().flat_map(|test| &test.sites).map(|site| site.stack);
        let (stacks, new_ids) = renumber(&self.stacks, used);
        self.stacks = stacks;
        self.tests.sort_by(|a, b| a.key.cmp(&b.key));
        for test in &mut self.tests {
            for site in &mut test.sites {
                site.stack = new_ids[site.stack.0 as usize];
            }
            test.sites.sort_by_key(|site| site.stack);
            test.sites.dedup_by(|later: &mut Site, kept| {
                let same = later.stack == kept.stack;
                if same {
                    kept.absorb(later);
                }
                same
            });
        }
        self
    }
}

/// Rebuilds the tree depth first, with frames and siblings in sorted order.
fn renumber(old: &Stacks, used: impl Iterator<Item = StackId>) -> (Stacks, Vec<StackId>) {
    let mut is_used = vec![false; old.nodes.len() + 1];
    let mut edges: Vec<(StackId, FrameId, StackId)> = Vec::new();
    for mut stack in used {
        while let Some((caller, frame)) = old.split(stack) {
            if std::mem::replace(&mut is_used[stack.0 as usize], true) {
                break;
            }
            edges.push((caller, frame, stack));
            stack = caller;
        }
    }

    let mut frames: Vec<FrameId> = edges.iter().map(|edge| edge.1).collect();
    frames.sort_unstable();
    frames.dedup();
    frames.sort_unstable_by_key(|&id| old.frame(id));
    let mut new = Stacks::default();
    let mut new_frames = vec![FrameId(0); old.frames.len()];
    for id in frames {
        new_frames[id.0 as usize] = new.intern(old.frame(id));
    }
    for edge in &mut edges {
        edge.1 = new_frames[edge.1.0 as usize];
    }
    edges.sort_unstable();

    let mut first_edges = vec![edges.len(); is_used.len()];
    edges.iter().enumerate().rev().for_each(|(index, edge)| first_edges[edge.0.0 as usize] = index);
    let callees = |caller: StackId| {
        edges[first_edges[caller.0 as usize]..].iter().take_while(move |edge| edge.0 == caller)
    };
    let mut new_ids = vec![StackId::EMPTY; is_used.len()];
    let mut path = vec![callees(StackId::EMPTY)];
    while let Some(siblings) = path.last_mut() {
        if let Some(&(caller, frame, stack)) = siblings.next() {
            new_ids[stack.0 as usize] = new.push_new(new_ids[caller.0 as usize], frame);
            path.push(callees(stack));
        } else {
            path.pop();
        }
    }
    (new, new_ids)
}
