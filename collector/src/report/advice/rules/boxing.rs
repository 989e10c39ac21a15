//! `box`: live values of an enum that are mostly its small variants.

use super::{Evidence, Found, Rule, Words};
use crate::report::advice::blocks::Blocks;
use crate::report::advice::enums::{Boxing, boxed_values, new_bytes};
use crate::report::advice::saving::portion;
use crate::report::advice::{Kind, Saving};
use crate::support::text::{counted, grouped, symbol};

pub const RULE: Rule = Rule {
    kind: Kind::Box,
    needs_inspection: true,
    // The enum is the user's to change, even if a dependency's container holds its values.
    takes: |stack| stack.figures.census.is_some(),
    may_hold_by_caller: false,
    find,
};

fn find(blocks: &Blocks) -> Option<Found> {
    let boxing = blocks.boxings.iter().max_by_key(|it| it.saved_at(&blocks.sum))?;
    let values = boxing.values_at(&blocks.sum)?;
    let savings = blocks.savings(|stack| {
        let (site, saved) = (stack.figures, boxing.saved_at(stack.figures));
        // The blocks that were not live at the peak are taken to be like those that were.
        let bytes = portion(site.bytes, saved, site.census.as_ref().map_or(0, |census| census.bytes));
        Saving { calls: 0, bytes, peak_bytes: saved.min(site.peak) }
    });
    let of = blocks.sum.census.as_ref()?.blocks;
    (values.values > 0).then(|| Found { evidence: Box::new(boxing.clone()), seen: of, of, savings })
}

impl Evidence for Boxing {
    fn words(&self, _: &str) -> Words {
        let Self { all, count } = self;
        let name = symbol::segments(&all.path).pop().unwrap_or_default();
        let variants = Vec::from_iter(all.largest.iter().take(*count).map(|it| format!("`{}`", it.name)));
        let (variants, are) = match &variants[..] {
            [rest @ .., last] if !rest.is_empty() => (format!("{} and {last}", rest.join(", ")), "variants"),
            only => (only.concat(), "variant"),
        };
        let (boxed, new) = (boxed_values(all, *count), counted(new_bytes(all, *count), "byte"));
        let cost = if boxed > 0 { ", and each of those would take one more call" } else { "" };
        Words {
            message: format!(
                "each `{name}` here takes {}, for the sake of its rare {are} {variants}",
                counted(all.bytes, "byte")
            ),
            notes: vec![format!(
                "of {} live values of `{}`, {} had the large {are}{cost}",
                grouped(all.values),
                all.path,
                grouped(boxed)
            )],
            fix: format!("box the fields of {variants}, which makes `{name}` about {new}"),
        }
    }
}
