//! Many simulated runs of one workload, against its exact figures.

use crate::collect::event::sample::{Interval, Sample};
use crate::collect::event::{Address, Op, ProcessId, RawStack, ThreadId};
use crate::collect::ledger::{AccountId, Ledger};
use crate::profile::{Metric, Site};

const INTERVAL: u64 = 1000;
const RUNS: u64 = 400;

struct Run {
    ledger: Ledger,
    random: u64,
}

impl Run {
    fn picks(&mut self, size: u64) -> bool {
        self.random =
            self.random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.random as f64 / u64::MAX as f64) < 1.0 - (-(size as f64) / INTERVAL as f64).exp()
    }

    fn report(&mut self, stack: u32, sample: Sample) {
        let op = Op::Sample { stack: RawStack(stack), sample };
        self.ledger.apply(ThreadId(0), ProcessId(0), &[op], &mut |_| (AccountId(1), Default::default()));
    }

    /// Returns the block if it is picked.
    fn alloc(&mut self, stack: u32, address: u64, size: u64) -> Option<Address> {
        let pointer = Address::new(address).filter(|_| self.picks(size))?;
        self.report(stack, Sample::Alloc { pointer, size, interval: Interval::new(INTERVAL)? });
        Some(pointer)
    }

    fn realloc(&mut self, stack: u32, old: Option<Address>, old_size: u64, size: u64) -> Option<Address> {
        old.into_iter().for_each(|old| self.report(0, Sample::ReallocStart { old }));
        let (pointer, interval) = (Address::new(1).filter(|_| self.picks(size)), Interval::new(INTERVAL)?);
        if pointer.or(old).is_some() {
            self.report(
                stack,
                Sample::Realloc { pointer, size, old_size, interval, has_start: old.is_some() },
            );
        }
        pointer
    }

    fn free(&mut self, block: Option<Address>) {
        block.into_iter().for_each(|pointer| self.report(0, Sample::Free { pointer }));
    }
}

const TINY: u32 = 10;
const HUGE: u32 = 11;
const BEFORE_GROWING: u32 = 12;
const GROWN: u32 = 13;
const KEPT: u32 = 14;
const RARE: u32 = 15;

fn sites(seed: u64) -> Vec<(RawStack, Site)> {
    let mut run = Run { ledger: Ledger::default(), random: seed.wrapping_mul(0x9e37_79b9_7f4a_7c15) };
    for address in 2..502 {
        run.alloc(KEPT, address, 300);
    }
    for (stack, count, size) in [(TINY, 10_000, 10), (HUGE, 20, 2500), (RARE, 30, 100)] {
        for _ in 0..count {
            let block = run.alloc(stack, 1, size);
            run.free(block);
        }
    }
    for _ in 0..1000 {
        let old = run.alloc(BEFORE_GROWING, 1, 100);
        // The hook takes the old block for larger than it is.
        let block = run.realloc(GROWN, old, 160, 250);
        run.free(block);
    }
    let statement = run.ledger.finish(|_| None).by_account.swap_remove(1);
    statement.places.into_iter().map(|place| place.stack).zip(statement.sites).collect()
}

#[test]
fn estimates_are_unbiased_and_their_margins_hold() {
    let runs = Vec::from_iter((1..=RUNS).map(sites));
    for (stack, metric, exact) in [
        (TINY, Metric::Calls, 10_000),
        (TINY, Metric::Bytes, 100_000),
        (TINY, Metric::Frees, 10_000),
        (HUGE, Metric::Calls, 20),
        (HUGE, Metric::Bytes, 50_000),
        (GROWN, Metric::Reallocs, 1000),
        (GROWN, Metric::Bytes, 150_000),
        (GROWN, Metric::Frees, 1000),
        (KEPT, Metric::Leaked, 150_000),
        (KEPT, Metric::Peak, 150_000),
        (RARE, Metric::Bytes, 3000),
    ] {
        let found = runs.iter().flatten().filter(|(found, _)| found.0 == stack);
        let found = Vec::from_iter(
            found.map(|(_, site)| (metric.of(site), metric.uncertainty(site).unwrap().margin())),
        );
        let mean = found.iter().map(|&(value, _)| value).sum::<u64>() as f64 / RUNS as f64;
        let misses = found.iter().filter(|&&(value, margin)| value.abs_diff(exact) > margin).count() as u64;
        let tolerance = if stack == RARE { 0.1 } else { 0.02 };
        assert!((mean / exact as f64 - 1.0).abs() < tolerance, "{metric:?} at {stack}: {mean}");
        assert!(misses <= RUNS / 20, "{metric:?} at {stack}: {misses} misses");
        let is_tight = |&(_, margin): &(u64, u64)| margin < exact / 2;
        assert!(
            stack == RARE || metric == Metric::Peak || found.iter().all(is_tight),
            "{metric:?} at {stack}"
        );
    }
    for (_, site) in runs.iter().flatten().filter(|(stack, _)| stack.0 != KEPT) {
        assert_eq!((site.leaked, site.leaked_blocks), (0, 0));
    }
}

#[test]
fn a_block_survives_a_failed_reallocation_and_not_the_reuse_of_its_address() {
    let mut run = Run { ledger: Ledger::default(), random: 1 };
    let old = run.alloc(KEPT, 1, 1_000_000).unwrap();
    run.report(0, Sample::ReallocStart { old });
    run.report(0, Sample::ReallocFailed);
    run.alloc(HUGE, 2, 2_000_000);
    run.alloc(GROWN, 2, 3_000_000);
    // From before a fork.
    run.free(Address::new(3));
    let sites = run.ledger.finish(|_| None).by_account.swap_remove(1).sites;
    let figures = Vec::from_iter(sites.iter().map(|site| (site.leaked, site.frees)));
    assert_eq!(figures, [(1_000_000, 0), (0, 1), (3_000_000, 0)]);
}
