//! The ledger against a model that copies everything at every step.

use std::collections::BTreeMap;

use proptest::prelude::*;

use crate::collect::event::{
    Address, Block, Call, Event, NumberedStack, Op, ProcessId, RawStack, Release, ThreadId,
};
use crate::collect::ledger::{AccountId, Ledger};
use crate::profile::Site;

fn at(pointer: u64) -> Address {
    Address::new(pointer).unwrap()
}

fn on(thread: u32, op: Op) -> Event {
    Event { thread: ThreadId(thread), op }
}

fn alloc(thread: u32, stack: u32, pointer: u64, size: u64) -> Event {
    on(thread, Op::Alloc { stack: RawStack(stack), block: Block::at(pointer, size) })
}

fn free(thread: u32, stack: u32, pointer: u64) -> Event {
    on(thread, Op::Free { stack: RawStack(stack), address: Some(at(pointer)) })
}

fn realloc(thread: u32, stack: u32, old: u64, pointer: u64, size: u64) -> Event {
    on(thread, Op::realloc_end(RawStack(stack), Block::at(pointer, size), at(old), None))
}

/// Each thread has an account of its own. Returns the sites by thread and stack.
fn book(events: &[Event]) -> BTreeMap<(u32, u32), Site> {
    let sites = book_as(events, |_| None);
    assert_eq!(book_as(events, as_call), sites);
    sites
}

/// Stacks share their numbers, as they do once a stream has forgotten them.
fn as_call(op: Op) -> Option<Call> {
    let numbered = |stack: RawStack| NumberedStack { stack, number: stack.0 % 3 * 7 };
    match op {
        Op::Alloc { stack, block } => Some(Call::Alloc { stack: numbered(stack), block: block? }),
        Op::AllocAndFree { stack, block } => Some(Call::AllocAndFree { stack: numbered(stack), block }),
        Op::Free { address, .. } => Some(Call::Free { address: address? }),
        _ => None,
    }
}

fn book_as(events: &[Event], as_call: fn(Op) -> Option<Call>) -> BTreeMap<(u32, u32), Site> {
    let mut ledger = Ledger::default();
    for event in events {
        let account = AccountId(event.thread.0 + 1);
        let (process, owner) = (ProcessId(0), &mut |_| (account, Default::default()));
        match (event.op, as_call(event.op)) {
            (Op::ThreadEnd, _) => ledger.close(account),
            (_, Some(call)) => ledger.apply_calls(event.thread, process, &mut std::iter::once(call), owner),
            (op, None) => ledger.apply(event.thread, process, &[op], owner),
        }
    }
    let mut sites = BTreeMap::new();
    for (thread, statement) in (0..).zip(ledger.finish(|_| None).by_account.into_iter().skip(1)) {
        let peak: u64 = statement.sites.iter().map(|site| site.peak).sum();
        assert_eq!(statement.timeline.live_bytes.iter().max().unwrap_or(&0), &peak);
        sites.extend(statement.places.iter().map(|place| (thread, place.stack.0)).zip(statement.sites));
    }
    sites
}

proptest! {
    #![proptest_config(crate::support::testing::seeded())]

    #[test]
    fn agrees_with_a_naive_model(steps in proptest::collection::vec((0..2_u32, 0..4_u32, 1..9_u64, 1..100_u64, any::<bool>()), 0..400)) {
        let mut events = Vec::new();
        let mut model: BTreeMap<(u32, u32), Site> = BTreeMap::new();
        let mut live: BTreeMap<u64, ((u32, u32), u64)> = BTreeMap::new();
        let (mut peaks, mut latest) = ([0; 2], [None; 2]);
        for (thread, stack, pointer, size, frees) in steps {
            let old = live.remove(&pointer);
            let old_latest = latest[thread as usize];
            latest.iter_mut().for_each(|latest| _ = latest.take_if(|latest| *latest == pointer));
            if let Some((holder, _)) = old.filter(|_| frees) {
                events.push(free(thread, stack, pointer));
                let site = model.entry(holder).or_default();
                site.frees += 1;
                site.temporary += u64::from(old_latest == Some(pointer));
                continue;
            }
            let site = model.entry((thread, stack)).or_default();
            *(if old.is_some() { &mut site.reallocations } else { &mut site.allocations }) += 1;
            site.bytes += size.saturating_sub(old.map_or(0, |(_, size)| size));
            events.push(if old.is_some() { realloc(thread, stack, pointer, pointer, size) } else { alloc(thread, stack, pointer, size) });
            latest[thread as usize] = Some(pointer);

            let account = old.map_or(thread, |((account, _), _)| account);
            live.insert(pointer, ((account, stack), size));
            model.entry((account, stack)).or_default();
            let total: u64 = live.values().filter(|(holder, _)| holder.0 == account).map(|(_, size)| size).sum();
            if total > peaks[account as usize] {
                peaks[account as usize] = total;
                for (key, site) in model.iter_mut().filter(|(key, _)| key.0 == account) {
                    site.peak = live.values().filter(|(holder, _)| holder == key).map(|(_, size)| size).sum();
                }
            }
        }
        live.values().for_each(|(holder, size)| model.entry(*holder).or_default().leaked += size);

        let figures = |sites: &BTreeMap<(u32, u32), Site>| -> Vec<_> {
            sites.iter().map(|(key, s)| (*key, [s.allocations, s.reallocations, s.frees, s.bytes, s.peak, s.leaked, s.temporary])).collect()
        };
        prop_assert_eq!(figures(&book(&events)), figures(&model));
    }
}

#[test]
fn a_block_that_is_freed_at_once_counts_as_its_two_calls() {
    let block = Block { address: at(16), size: 50 };
    let around = |middle: &[Event]| book(&[&[alloc(0, 0, 8, 10)], middle, middle, &[free(0, 0, 8)]].concat());
    assert_eq!(
        around(&[on(0, Op::AllocAndFree { stack: RawStack(1), block })]),
        around(&[alloc(0, 1, 16, 50), free(0, 0, 16)])
    );
}

#[test]
fn a_late_reallocation_does_not_free_the_block_that_took_its_address() {
    let sites = book(&[alloc(0, 0, 8, 10), alloc(1, 1, 8, 10), realloc(0, 2, 8, 16, 30), free(0, 0, 16)]);
    assert_eq!([(0, 0), (0, 2), (1, 1)].map(|key| sites[&key].leaked), [0, 0, 10]);
}

#[test]
fn a_failed_reallocation_leaves_its_block_live() {
    let failed = realloc(0, 1, 8, 0, 99);
    let sites = book(&[alloc(0, 0, 8, 10), on(0, Op::ReallocStart { old: at(8) }), failed, free(0, 1, 8)]);
    assert_eq!((sites.len(), sites[&(0, 0)].frees, sites[&(0, 0)].leaked), (1, 1, 0));
}

#[test]
fn a_free_after_the_tests_end_does_not_undo_its_leak() {
    let sites = book(&[alloc(0, 0, 8, 10), on(0, Op::ThreadEnd), free(1, 0, 8)]);
    assert_eq!((sites[&(0, 0)].leaked, sites[&(0, 0)].frees), (10, 1));
}

#[test]
fn lifetimes_count_the_operations_in_between() {
    let mut events = vec![alloc(0, 0, 8, 1)];
    events.extend((0..5).flat_map(|_| [alloc(0, 1, 16, 1), free(0, 1, 16)]));
    events.push(free(0, 0, 8));
    let sites = book(&events);
    assert_eq!(
        (&sites[&(0, 0)].lifetimes[..3], &sites[&(0, 1)].lifetimes[..3]),
        (&[0, 0, 1][..], &[5, 0, 0][..])
    );
}

#[test]
fn a_test_answers_for_its_own_growth_of_an_untracked_block() {
    let untracked = |event| [on(0, Op::UntrackedEnter), event, on(0, Op::UntrackedExit)];
    let events = [
        &untracked(alloc(0, 0, 8, 10))[..],
        &[realloc(0, 1, 8, 16, 100)],
        &untracked(realloc(0, 2, 16, 24, 1000)),
        &[realloc(0, 3, 24, 32, 1005)],
    ];
    let sites = book(&events.concat());
    assert_eq!([1, 3].map(|stack| sites[&(0, stack)].bytes), [90, 5]);
    assert_eq!((sites.len(), sites[&(0, 3)].peak, sites[&(0, 3)].leaked), (2, 95, 95));
}

proptest! {
    #![proptest_config(crate::support::testing::seeded())]

    /// Addresses are reused while they are live, freed twice, and freed by the other thread.
    #[test]
    fn runs_of_calls_count_as_they_do_one_by_one(
        runs in proptest::collection::vec(
            (0..2_u32, proptest::collection::vec((0..6, 0..4_u32, 1..40_u64, 0..100_u64), 0..300)),
            0..12,
        ),
    ) {
        let [mut quick, mut single, mut general] = <[Ledger; 3]>::default();
        quick.has_cold_caches = runs.len() % 2 == 1;
        for (thread, steps) in runs {
            let calls = steps.into_iter().map(|(kind, number, pointer, size)| {
                let stack = NumberedStack { stack: RawStack(number), number };
                let block = Block { address: at(16 * pointer), size };
                match kind {
                    0 => Call::Alloc { stack, block },
                    1 => Call::AllocAndFree { stack, block },
                    2 => Call::Realloc { stack, block, old: at(16 + size % 40 * 16), old_size: None },
                    3 => Call::Release(Release { block, new_size: 0, is_rounded: false }),
                    _ => Call::Free { address: block.address },
                }
            });
            let owner = &mut |_| (AccountId(thread + 1), Default::default());
            calls.clone().for_each(|call| single.apply_call(ThreadId(thread), ProcessId(0), call, owner));
            quick.apply_calls(ThreadId(thread), ProcessId(0), &mut calls.clone(), owner);
            calls.for_each(|call| match call {
                Call::Release(release) => general.note_release(ProcessId(0), release),
                _ => general.apply(ThreadId(thread), ProcessId(0), &Vec::from_iter(call.ops()), owner),
            });
        }
        let [quick, single, general] = [quick, single, general].map(|ledger| {
            let statements = ledger.finish(|_| None);
            (statements.allocations, statements.older_freed, Vec::from_iter(statements.by_account.into_iter().map(|it| (it.sites, it.timeline))))
        });
        prop_assert_eq!(&quick, &general);
        prop_assert_eq!(&single, &general);
    }
}
