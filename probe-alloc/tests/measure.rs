//! The figures of `measure`.

mod support;

use std::alloc::System;
use std::hint::black_box;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread;

use probe_alloc::{LockedAllocator, Report, Stats, measure, memory_measured, region, untracked};
use support::{block, quiet_panic};

#[global_allocator]
static GLOBAL: LockedAllocator<System> = LockedAllocator::system();

fn live(report: &Report) -> (usize, usize) {
    (report.peak_bytes, report.retained_bytes)
}

fn elsewhere(work: impl FnOnce() + Send) {
    untracked(|| thread::scope(|scope| scope.spawn(work).join().unwrap()));
}

#[test]
fn peak_is_one_instant_and_the_value_is_retained() {
    let (kept, report) = measure(|| {
        drop((block(100), block(200)));
        block(250);
        block(7)
    });
    assert_eq!((kept.capacity(), report.calls(), report.bytes_allocated), (7, 4, 557));
    assert_eq!(live(&report), (300, 7));
}

#[test]
fn freeing_an_older_block_hides_nothing() {
    let older = block(1000);
    let (_kept, report) = measure(|| {
        drop(older);
        block(10)
    });
    assert_eq!((live(&report), report.bytes_deallocated), ((10, 10), 1000));
}

#[test]
fn an_older_block_counts_by_its_net_growth() {
    let mut older = block(1000);
    assert_eq!(live(&measure(|| black_box(&mut older).reserve_exact(1500)).1), (500, 500));
    let ((), report) = measure(|| {
        black_box(&mut older).shrink_to(100);
        black_box(&mut older).reserve_exact(1500);
    });
    assert_eq!((live(&report), report.bytes_allocated), ((0, 0), 1400));
}

#[test]
fn another_thread_can_free_or_shrink_a_block_but_not_add_to_it() {
    let (_kept, report) = measure(|| {
        let (freed, mut shrunk, mut grown) = (block(1), block(500), block(300));
        elsewhere(|| {
            drop(freed);
            shrunk.shrink_to(20);
            grown.reserve_exact(1 << 20);
        });
        (shrunk, grown)
    });
    assert_eq!((live(&report), report.calls(), report.deallocations), ((801, 320), 3, 0));
}

#[test]
fn starting_and_joining_a_thread_leaks_nothing() {
    let spawn = || thread::spawn(|| drop(block(10))).join().unwrap();
    spawn();
    assert!(measure(spawn).1.assert_no_leaks().allocations > 0);
}

#[test]
fn untracked_leaves_out_calls_but_sees_frees_and_nests() {
    let (_kept, report) = measure(|| {
        let measured = block(5);
        let (set_up, inner) = untracked(|| {
            drop(measured);
            untracked(|| block(600));
            measure(|| block(70))
        });
        assert_eq!(live(&inner), (70, 70));
        (set_up, block(2))
    });
    assert_eq!((live(&report), report.calls(), report.deallocations), ((5, 2), 2, 0));
}

#[test]
fn every_scope_ends_with_a_panic() {
    let (_kept, report) = measure(|| {
        let scopes: [fn(); 3] =
            [|| untracked(quiet_panic), || region("r", quiet_panic), || drop(measure(quiet_panic))];
        scopes.map(|scope| {
            assert!(catch_unwind(AssertUnwindSafe(scope)).is_err());
            block(1000)
        })
    });
    assert_eq!(report.retained_bytes, 3000);
}

#[test]
fn bookkeeping_is_never_counted() {
    let work = || {
        let (_, inner) = measure(|| region("label", || drop(probe_alloc::Handle::current().clone())));
        std::io::Write::write_fmt(&mut std::io::sink(), format_args!("{inner} {:?}", inner.clone())).unwrap();
        probe_alloc::assert_no_growth(|| ());
        probe_alloc::assert_constant_memory(|_| ());
    };
    assert_eq!(memory_measured(&GLOBAL, work), Stats::default());
    assert_eq!(measure(work).1.stats(), Stats::default());
}

/// What a measurement must report, worked out from each block's size at its start.
struct Model {
    /// The size that each block had before the measurement, or 0 for one made since.
    older: Vec<usize>,
    peak: usize,
    live: usize,
}

fn run_nested(blocks: &mut [Vec<u8>], models: &mut Vec<Model>, random: &mut dyn FnMut(usize) -> usize) {
    untracked(|| models.push(Model { older: blocks.iter().map(Vec::capacity).collect(), peak: 0, live: 0 }));
    let ((), report) = measure(|| {
        for _ in 0..40 {
            let (index, size) = (random(blocks.len()), random(3000));
            match random(10) {
                0 if models.len() < 4 => run_nested(blocks, models, random),
                0..3 => blocks[index] = Vec::new(),
                3..7 => blocks[index].reserve_exact(size),
                _ => blocks[index].shrink_to(size),
            }
            for model in models.iter_mut() {
                if blocks[index].capacity() == 0 {
                    model.older[index] = 0;
                }
                let sizes = blocks.iter().zip(&model.older);
                model.live = sizes.map(|(block, older)| block.capacity().saturating_sub(*older)).sum();
                model.peak = model.peak.max(model.live);
            }
        }
    });
    assert_eq!(Some(live(&report)), models.pop().map(|model| (model.peak, model.live)));
}

#[test]
fn nested_measurements_of_random_calls_agree_with_a_model() {
    for seed in 0..10 {
        let mut blocks: Vec<_> = (0..12).map(|index| block(index * 100)).collect();
        run_nested(&mut blocks, &mut Vec::new(), &mut support::random(seed));
    }
}

#[test]
fn many_live_blocks_are_all_followed() {
    let (_kept, report) = measure(|| {
        let mut blocks = untracked(|| Vec::with_capacity(100_000));
        blocks.extend((0..100_000).map(|_| block(3)));
        elsewhere(|| blocks.truncate(1000));
        blocks
    });
    assert_eq!(live(&report), (300_000, 3000));
}
