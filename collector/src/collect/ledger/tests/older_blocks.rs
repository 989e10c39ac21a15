//! Leaks and series after an attach, when the process frees blocks that the ledger never saw.

use crate::collect::event::{Address, Block, Op, ProcessId, RawStack, Release, ThreadId};
use crate::collect::ledger::{AccountId, Ledger, replaced_over_time};
use crate::profile::{Point, Series, Site};

const PROCESS: ProcessId = ProcessId(0);

#[derive(Default)]
struct Attached {
    ledger: Ledger,
    addresses_used: u64,
}

impl Attached {
    fn block(&mut self, size: u64) -> Block {
        self.addresses_used += 1;
        Block { address: Address::new(self.addresses_used << 16).unwrap(), size }
    }

    fn count(&mut self, op: Op) {
        self.ledger.apply(ThreadId(0), PROCESS, &[op], &mut |_| (AccountId(1), Default::default()));
    }

    fn allocate(&mut self, stack: u32, size: u64) -> Block {
        let block = self.block(size);
        self.count(Op::Alloc { stack: RawStack(stack), block: Some(block) });
        block
    }

    fn free(&mut self, block: Block) {
        self.ledger.note_release(PROCESS, Release { block, new_size: 0, is_rounded: false });
        self.count(Op::Free { stack: RawStack::NONE, address: Some(block.address) });
    }

    fn free_older(&mut self, size: u64) {
        let block = self.block(size);
        self.free(block);
    }

    /// The older bytes that were freed, and the leaked bytes and blocks of each of `stacks`.
    fn leaks<const N: usize>(self, stacks: [u32; N]) -> (u64, [(u64, u64); N]) {
        let statements = self.ledger.finish(|_| None);
        let own = &statements.by_account[1];
        let site = |stack| &own.sites[own.places.iter().position(|it| it.stack == RawStack(stack)).unwrap()];
        (statements.older_freed.values().sum(), stacks.map(site).map(|it| (it.leaked, it.leaked_blocks)))
    }
}

#[test]
fn a_full_cache_leaks_nothing_and_a_leak_of_another_size_stays() {
    let mut process = Attached::default();
    for _ in 0..10 {
        process.free_older(64);
        process.allocate(5, 64);
        process.allocate(6, 100);
    }
    assert_eq!(process.leaks([5, 6]), (640, [(0, 0), (1000, 10)]));
}

#[test]
fn of_two_sites_with_one_size_the_one_that_frees_has_replaced_the_older_blocks() {
    let mut process = Attached::default();
    let evicted = process.allocate(5, 64);
    process.free(evicted);
    for _ in 0..10 {
        process.allocate(5, 64);
        process.allocate(6, 64);
    }
    (0..12).for_each(|_| process.free_older(64));
    assert_eq!(process.leaks([5, 6]), (12 * 64, [(0, 0), (8 * 64, 8)]));
}

#[test]
fn only_a_site_whose_sizes_vary_replaces_blocks_of_a_size_nearby() {
    let mut process = Attached::default();
    for (stack, size) in [(5, 70), (5, 90), (6, 72), (7, 500), (7, 600)] {
        process.allocate(stack, size);
    }
    (0..3).for_each(|_| process.free_older(80));
    assert_eq!(process.leaks([5, 6, 7]), (240, [(0, 0), (72, 1), (1100, 2)]));
}

#[test]
fn an_older_block_that_grows_and_is_then_freed_counts_with_its_older_size() {
    let mut process = Attached::default();
    let (old, new) = (process.block(100), process.block(300));
    process.ledger.note_release(PROCESS, Release { block: old, new_size: 300, is_rounded: false });
    process.count(Op::realloc_end(RawStack(5), Some(new), old.address, 100.try_into().ok()));
    assert_eq!(process.ledger.older_freed()[&PROCESS], 0);
    process.free(new);
    assert_eq!(process.leaks([5]), (100, [(0, 0)]));
}

#[test]
fn at_no_time_have_the_sites_replaced_more_than_was_freed() {
    let live = |live| Point { live, ..Point::default() };
    let series = Series { points: vec![(1, live(100)), (2, live(300))], replaced: 250, ..Series::default() };
    let mut sites = [Site { series: Some(series.into()), ..Site::default() }];
    let rest = replaced_over_time(&mut sites, &[(0, 0), (1, 40), (2, 400)]);
    let series = sites[0].series.as_deref().unwrap();
    assert_eq!([0, 1, 2].map(|time| series.at(time).replaced), [0, 40, 250]);
    assert_eq!(rest, [(0, live(0)), (2, live(150))]);
}
