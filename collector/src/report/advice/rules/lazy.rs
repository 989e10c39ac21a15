//! `lazy`: blocks that are never written.

use super::{Evidence, Found, Rule, Words, is_nearly_all};
use crate::profile::{Counted, Inspected, Site};
use crate::report::advice::blocks::Blocks;
use crate::report::advice::saving::portion;
use crate::report::advice::{Kind, Saving};

pub const RULE: Rule = Rule {
    kind: Kind::Lazy,
    needs_inspection: true,
    takes: |stack| stack.route.is_direct,
    may_hold_by_caller: true,
    find,
};

fn unwritten(site: &Site) -> Counted {
    // Of blocks that are never freed, the last scan knows only the sum.
    let is_whole = |it: &Inspected| it.unused == site.bytes && it.most_used == 0 && !it.counts_zeros;
    if site.inspected.as_deref().is_some_and(is_whole) {
        return Counted { blocks: site.allocations, bytes: site.bytes };
    }
    site.writes.as_ref().map(|writes| writes.unwritten).unwrap_or_default()
}

fn find(blocks: &Blocks) -> Option<Found> {
    let (seen, of) = (blocks.total(|stack| unwritten(stack.figures).blocks), blocks.sum.allocations);
    is_nearly_all(seen, of).then_some(())?;
    let savings = blocks.savings(|stack| {
        let (Counted { blocks: calls, bytes }, site) = (unwritten(stack.figures), stack.figures);
        Saving { calls, bytes, peak_bytes: portion(site.peak, bytes, site.bytes) }
    });
    Some(Found { evidence: Box::new(Unwritten { is_always: seen >= of }), seen, of, savings })
}

struct Unwritten {
    is_always: bool,
}

impl Evidence for Unwritten {
    fn words(&self, noun: &str) -> Words {
        let how_often = if self.is_always { "never" } else { "hardly ever" };
        Words {
            message: format!("this {noun} is {how_often} written to"),
            notes: Vec::new(),
            fix: "start empty, and allocate on first use".to_owned(),
        }
    }
}
