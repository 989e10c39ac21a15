//! `reserve`: blocks that grow in steps. The advice is for the line that allocates them, wherever they grow.

use super::types::Container;
use super::{Evidence, Found, Rule, Words, is_nearly_all};
use crate::profile::Chains;
use crate::report::advice::blocks::{Blocks, Stack};
use crate::report::advice::{Kind, Saving};
use crate::support::text::{counted, grouped};

pub const RULE: Rule = Rule {
    kind: Kind::Reserve,
    needs_inspection: false,
    // A clone has no capacity to choose, so one that grows afterwards is made some other way.
    takes: |stack| stack.route.is_direct && stack.route.clones < 2 && stack.container() != Container::Value,
    may_hold_by_caller: true,
    find: |blocks| reallocated(blocks).or_else(|| rehashed(blocks)),
};

fn reallocated(blocks: &Blocks) -> Option<Found> {
    let Chains { grown, steps, added_bytes, largest } = blocks.sum.patterns().chains;
    let of = blocks.sum.allocations;
    // Where few blocks grow, a capacity would mostly be wasted, unless they grow very often.
    (grown.blocks > 0 && is_nearly_all(steps, of)).then_some(())?;
    let savings =
        blocks.savings(|stack| Saving { calls: stack.figures.patterns().chains.steps, ..Saving::default() });
    let mean = grown.bytes.saturating_add(added_bytes) / grown.blocks;
    let is_format = blocks.site.call.as_deref().is_some_and(|call| call.ends_with("format"));
    let evidence =
        Grown { steps, blocks: grown.blocks, mean, largest, element: blocks.element_bytes(), is_format };
    Some(Found { evidence: Box::new(evidence), seen: grown.blocks, of, savings })
}

struct Grown {
    steps: u64,
    blocks: u64,
    /// The final sizes of the blocks that grew.
    mean: u64,
    largest: u64,
    element: Option<u64>,
    /// `format!` chooses its own capacity.
    is_format: bool,
}

impl Evidence for Grown {
    fn words(&self, noun: &str) -> Words {
        let size = |bytes: u64| match self.element {
            Some(element @ 2..) => counted(bytes.div_ceil(element), "element"),
            _ => counted(bytes, "byte"),
        };
        let about = if self.steps.is_multiple_of(self.blocks) { "" } else { "about " };
        let times = match self.steps.saturating_add(self.blocks / 2) / self.blocks {
            1 => "once".to_owned(),
            times => format!("{} times", grouped(times)),
        };
        let (mean, largest) = (size(self.mean), size(self.largest));
        let notes = (self.mean < self.largest / 10 * 9).then(|| {
            format!(
                "those that grow end with room for {mean} on average, so one capacity for all costs bytes"
            )
        });
        let notes = Vec::from_iter(notes);
        let capacity = if self.mean >= self.largest / 2 {
            format!("room for {largest}")
        } else {
            "the final length".to_owned()
        };
        let limit = if self.mean < self.largest { "at most " } else { "" };
        let fix = if self.is_format {
            format!("`write!` into a `String` that has {capacity} reserved")
        } else {
            format!("reserve {capacity} where it is made")
        };
        Words { message: format!("this {noun} grows {about}{times}, to {limit}{largest}"), notes, fix }
    }
}

/// The tables that replaced a smaller one. An `insert` into an empty map makes the smallest.
fn later_tables(stack: &Stack) -> u64 {
    if stack.route.is_rehash { stack.figures.patterns().larger } else { 0 }
}

fn rehashed(blocks: &Blocks) -> Option<Found> {
    // These ask for a size, so their larger tables may be first ones.
    let asks_for_size =
        |call: &str| ["reserve", "extend", "collect", "from"].iter().any(|it| call.contains(it));
    let (seen, of) = (blocks.total(later_tables), blocks.sum.allocations);
    (seen > 0 && seen >= of / 2 && !asks_for_size(blocks.site.call.as_deref()?)).then_some(())?;
    let savings = blocks.savings(|stack| {
        let (calls, site) = (later_tables(stack), stack.figures);
        // Each table is twice the one before, so at least the smallest size is saved with each.
        let smallest = site.sizes.map_or(0, |(smallest, _)| smallest);
        Saving {
            calls,
            bytes: calls.saturating_mul(smallest).max(if calls > 0 { site.bytes / 3 } else { 0 }),
            peak_bytes: 0,
        }
    });
    Some(Found { evidence: Box::new(Rehashed { largest: blocks.sum.sizes?.1 }), seen, of, savings })
}

struct Rehashed {
    largest: u64,
}

impl Evidence for Rehashed {
    fn words(&self, noun: &str) -> Words {
        let largest = counted(self.largest, "byte");
        Words {
            message: format!("this {noun} moves to a larger table again and again, up to {largest}"),
            notes: Vec::new(),
            fix: "make it with `with_capacity` and the number of its entries".to_owned(),
        }
    }
}
