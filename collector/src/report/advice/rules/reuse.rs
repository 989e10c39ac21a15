//! `reuse`: many blocks, of which one is alive at a time.

use super::types::Container;
use super::{Evidence, Found, Rule, Words, is_nearly_all};
use crate::profile::Site;
use crate::report::advice::blocks::{Blocks, Stack};
use crate::report::advice::saving::portion;
use crate::report::advice::{Kind, Saving};
use crate::support::text::counted;

pub const RULE: Rule = Rule {
    kind: Kind::Reuse,
    needs_inspection: false,
    takes: |stack| stack.route.is_direct && stack.route.clones < 2 && stack.container() != Container::Value,
    may_hold_by_caller: true,
    find,
};

/// The first buckets of [`Site::lifetimes`], up to 99 operations. What lives longer is more likely a result,
/// which a test asks for again and again, than a buffer.
const SHORT_LIVES: usize = 3;
/// Those up to 9 operations.
const BRIEF_LIVES: usize = 2;

fn sum(stacks: &[Stack], of: impl Fn(&Site) -> u64) -> u64 {
    stacks.iter().map(|stack| of(stack.figures)).fold(0, u64::saturating_add)
}

/// How many of one test's blocks could have used an earlier one's memory. The ledger sees the overlap within
/// each stack, and temporary blocks do not overlap whatever their stacks.
fn reusable(stacks: &[Stack]) -> u64 {
    let temporary = sum(stacks, |site| site.temporary).min(sum(stacks, |site| site.allocations));
    sum(stacks, |site| site.patterns().successors).max(temporary.saturating_sub(1))
}

/// Whether the blocks are nearly all freed within a few operations, as a function's own buffer is.
pub fn are_scratch(all: &Site) -> bool {
    is_nearly_all(lives(&all.lifetimes[..BRIEF_LIVES]), ended(all).max(all.allocations))
}

fn lives(buckets: &[u64]) -> u64 {
    buckets.iter().copied().fold(0, u64::saturating_add)
}

fn ended(site: &Site) -> u64 {
    lives(&site.lifetimes).saturating_add(site.leaked_blocks)
}

fn find(blocks: &Blocks) -> Option<Found> {
    let (all, of) = (&blocks.sum, blocks.sum.allocations);
    let firsts = blocks.total(|stack| stack.figures.allocations.min(1));
    let seen = all.patterns().successors.saturating_add(firsts).max(all.temporary).min(of);
    let ended = ended(all);
    // A block that has grown ends its life at the line that reallocated it.
    let is_short_lived = ended == 0 || is_nearly_all(lives(&all.lifetimes[..SHORT_LIVES]), ended);
    (is_nearly_all(seen, of) && is_short_lived).then_some(())?;

    let savings = blocks.savings_by_test(|stacks| {
        let (reused, made) = (reusable(stacks), sum(stacks, |site| site.allocations));
        let calls = made.saturating_add(sum(stacks, |site| site.patterns().chains.steps));
        let first_bytes = sum(stacks, |site| if site.allocations > 0 { site.bytes } else { 0 });
        let bytes = first_bytes.saturating_add(sum(stacks, |site| site.patterns().chains.added_bytes));
        Saving { calls: portion(calls, reused, made), bytes: portion(bytes, reused, made), peak_bytes: 0 }
    });
    // A single block at each of many stacks shows no repetition.
    let reused = blocks.stacks.chunk_by(|a, b| a.test == b.test).map(reusable).fold(0, u64::saturating_add);
    (reused >= of.div_ceil(2)).then_some(())?;
    // A result that a few tests ask for in a loop is no buffer. One that is freed at once is, wherever the loop is.
    let repeating = savings.iter().filter(|(_, saving)| saving.calls > 0).count();
    (are_scratch(all) || 2 * repeating >= savings.len()).then_some(())?;
    let largest = all.sizes?.1.max(all.patterns().chains.largest);
    let calls = of.saturating_add(all.patterns().chains.steps);
    Some(Found { evidence: Box::new(OneAtATime { largest, calls }), seen, of, savings })
}

struct OneAtATime {
    largest: u64,
    calls: u64,
}

impl Evidence for OneAtATime {
    fn words(&self, noun: &str) -> Words {
        Words {
            message: format!("this {noun} is made again and again, and only one is alive at a time"),
            notes: vec![
                format!("the largest has {}", counted(self.largest, "byte")),
                format!(
                    "writing straight into the destination instead would save all {}",
                    counted(self.calls, "call")
                ),
            ],
            fix: "keep one buffer and clear it".to_owned(),
        }
    }
}
