//! Charges the stacks of threads that have not been joined, whether they run or have ended, to the calls that started them.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::collect::analysis::reconcile::{Spawn, Survey};
use crate::collect::attribute::Books;
use crate::collect::event::Trace;
use crate::collect::ledger::TallyId;
use crate::profile::Outside;

/// glibc keeps the stacks of joined and detached threads for later ones, up to this size in all. So only a call
/// that has left more than that is known to have left some unjoined. Running threads must pass the same
/// mark, so that a few workers' stacks add no noise to a ranking.
const CACHED_STACK_BYTES: u64 = 40 << 20;

/// What such a site shows in the place of its blocks' type.
pub const TYPE: &str = "(thread stack)";

pub fn charge(survey: &Survey, trace: &Trace, books: &mut Books) -> BTreeMap<TallyId, Outside> {
    let mut charged: BTreeMap<TallyId, Outside> = BTreeMap::new();
    let mut by_call: FxHashMap<_, (Spawn, u64, Outside)> = FxHashMap::default();
    for stack in &survey.thread_stacks {
        let (_, mapped, sum) = by_call.entry((stack.spawn.stack, stack.has_ended)).or_insert((
            stack.spawn,
            0,
            Outside::default(),
        ));
        *mapped = mapped.saturating_add(stack.mapped_bytes);
        *sum = sum.plus(Outside {
            threads: 1,
            ended: stack.has_ended.into(),
            stacks: stack.resident_bytes,
            kept: 0,
        });
    }
    let is_unjoined =
        |(_, mapped, sum): &(Spawn, u64, Outside)| *mapped > CACHED_STACK_BYTES && sum.threads > 1;
    for (Spawn { thread, stack }, _, outside) in by_call.into_values().filter(is_unjoined) {
        let sum = charged.entry(books.tally_of(trace, thread, stack)).or_default();
        *sum = sum.plus(outside);
    }
    charged
}
