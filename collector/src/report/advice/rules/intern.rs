//! `intern`: many live blocks with equal contents.

use super::types::Container;
use super::{Evidence, Found, Rule, Words};
use crate::profile::{Duplicates, Site};
use crate::report::advice::blocks::Blocks;
use crate::report::advice::{Kind, Saving};
use crate::support::text::grouped;

pub const RULE: Rule = Rule {
    kind: Kind::Intern,
    needs_inspection: true,
    // A part of a larger copy is not made by the line itself.
    takes: |stack| stack.route.is_direct && stack.route.clones < 2 && stack.figures.census.is_some(),
    may_hold_by_caller: true,
    find,
};

/// A table of shared values pays only if some test has this many duplicates,
const LEAST_DUPLICATES: u64 = 32;
/// and each value comes this many times on average.
const LEAST_REPEATS: u64 = 4;

fn duplicates(site: &Site) -> Duplicates {
    site.census.as_ref().map(|census| census.duplicates).unwrap_or_default()
}

fn find(blocks: &Blocks) -> Option<Found> {
    let (seen, of) = (duplicates(&blocks.sum).blocks, blocks.sum.census.as_ref()?.blocks);
    let savings = blocks.savings(|stack| {
        let Duplicates { blocks: calls, bytes } = duplicates(stack.figures);
        Saving { calls, bytes, peak_bytes: bytes.min(stack.figures.peak) }
    });
    let distinct = of.saturating_sub(seen);
    let is_many = savings.iter().any(|(_, saving)| saving.calls >= LEAST_DUPLICATES);
    (is_many && distinct <= of / LEAST_REPEATS).then_some(())?;
    let evidence = Repeated { blocks: of, distinct, is_text: blocks.container() == Container::Text };
    Some(Found { evidence: Box::new(evidence), seen, of, savings })
}

struct Repeated {
    blocks: u64,
    distinct: u64,
    is_text: bool,
}

impl Evidence for Repeated {
    fn words(&self, noun: &str) -> Words {
        let (blocks, repeats) = (grouped(self.blocks), grouped(self.blocks.saturating_sub(self.distinct)));
        let pointer = if self.is_text { "an `Arc<str>`" } else { "an `Arc`" };
        Words {
            message: format!("this {noun} has the same contents again and again, and none of them changes"),
            notes: vec![format!("of {blocks} that are alive together, {repeats} are equal to another")],
            fix: format!("keep each value once, in a set, and hand out {pointer} or an index"),
        }
    }
}
