//! The allocator under strain, with measurements running. `scripts/sanitize.sh` runs these too.

mod support;

use std::alloc::System;
use std::hint::black_box;
use std::sync::{Barrier, Mutex};
use std::thread;

use probe_alloc::{Handle, LockedAllocator, measure, memory_measured, untracked};
use support::{block, finishes};

#[global_allocator]
static GLOBAL: LockedAllocator<System> = LockedAllocator::system();

/// Two calls that ask for `2 * size` bytes in all.
fn grown_block(size: usize) -> Vec<u8> {
    let mut grown = block(size);
    grown.reserve_exact(2 * size);
    black_box(grown)
}

#[test]
fn sixty_four_threads_free_and_move_each_others_blocks() {
    const ROUNDS: usize = 500;
    finishes(|| {
        let (barrier, shelf) = (Barrier::new(64), Mutex::new(Vec::with_capacity(64 * ROUNDS)));
        let work = |size| {
            let (_kept, report) = measure(|| {
                untracked(|| barrier.wait());
                for _ in 0..ROUNDS {
                    let own = grown_block(size);
                    untracked(|| {
                        let oldest = {
                            let mut shelf = shelf.lock().unwrap();
                            shelf.push(own);
                            (shelf.len() > 100).then(|| shelf.remove(0))
                        };
                        oldest.into_iter().for_each(|mut other| black_box(&mut other).reserve_exact(1000));
                    });
                }
                untracked(|| {
                    barrier.wait();
                    shelf.lock().unwrap().clear();
                });
                block(size)
            });
            let figures = (report.calls(), report.bytes_allocated, report.retained_bytes);
            assert_eq!(figures, (2 * ROUNDS + 1, (2 * ROUNDS + 1) * size, size));
        };
        thread::scope(|scope| (1..=64).for_each(|size| _ = scope.spawn(move || work(size))));
    });
}

#[test]
fn sixty_four_threads_share_one_measurement() {
    finishes(|| {
        let (_kept, report) = measure(|| {
            let handle = Handle::current();
            let work = || handle.enter(|| (0..500).fold(Vec::new(), |_, _| grown_block(10)));
            untracked(|| {
                thread::scope(|scope| [(); 64].map(|()| scope.spawn(work)).map(|it| it.join().unwrap()))
            })
        });
        assert_eq!(
            (report.allocations, report.reallocations, report.retained_bytes),
            (32_000, 32_000, 64 * 20)
        );
        assert!((64 * 20..=64 * 40).contains(&report.peak_bytes), "{report}");
    });
}

#[test]
fn ten_thousand_short_threads() {
    finishes(|| {
        let ((), report) = measure(|| {
            let handle = Handle::current();
            let work = || assert_eq!(handle.enter(|| measure(|| drop(grown_block(4)))).1.peak_bytes, 8);
            for _ in 0..10_000 / 8 {
                untracked(|| thread::scope(|scope| (0..8).for_each(|_| _ = scope.spawn(work))));
            }
        });
        assert_eq!((report.calls(), report.bytes_allocated, report.retained_bytes), (20_000, 80_000, 0));
    });
}

#[test]
fn failed_calls_are_counted_and_change_no_block() {
    const TOO_MUCH: usize = isize::MAX as usize / 4;
    let mut kept = Vec::new();
    let mut work = || {
        let (mut empty, mut full) = (Vec::<u8>::new(), block(100));
        assert!(black_box(&mut empty).try_reserve_exact(TOO_MUCH).is_err());
        assert!(black_box(&mut full).try_reserve_exact(TOO_MUCH).is_err());
        kept = block(1);
    };
    let (stats, report) = measure(|| memory_measured(&GLOBAL, &mut work));
    assert_eq!((stats.allocations, stats.reallocations, stats.deallocations), (3, 1, 1));
    assert_eq!((report.stats(), report.peak_bytes, report.retained_bytes), (stats, 101, 1));
}

#[cfg(target_os = "linux")]
mod linux {
    use std::sync::atomic::AtomicBool;
    use std::sync::atomic::Ordering::Relaxed;

    use super::*;

    #[test]
    fn forks_under_load() {
        finishes(|| {
            let is_done = AtomicBool::new(false);
            let load = || {
                while !is_done.load(Relaxed) {
                    measure(|| (0..50).for_each(|size| drop(grown_block(size)))).1.assert_no_leaks();
                }
            };
            let in_child = || {
                let (_kept, report) = measure(|| (0..100).fold(Vec::new(), |_, _| grown_block(8)));
                (report.calls(), report.retained_bytes) == (200, 16)
            };
            let (good_children, report) = thread::scope(|scope| {
                (0..4).for_each(|_| _ = scope.spawn(load));
                let result = measure(|| (0..100).take_while(|_| support::holds_in_child(in_child)).count());
                is_done.store(true, Relaxed);
                result
            });
            assert_eq!((good_children, report.calls()), (100, 0));
        });
    }

    #[test]
    fn without_memory_for_its_tables_a_measurement_gives_no_figures() {
        if std::env::var_os("ASAN_OPTIONS").is_some() {
            return support::skip("cannot run under the sanitizer, which needs address space");
        }
        assert!(support::holds_in_child(|| {
            // The hook could wait for a lock that another thread held at the fork.
            std::panic::set_hook(Box::new(|_| ()));
            // Growing these asks nothing of the system, but each one needs an entry.
            let mut blocks: Vec<_> = (0..1 << 15).map(|_| block(1)).collect();
            let mut reserve = Some([(); 16].map(|()| block(1000)));
            let message = support::failure(|| {
                measure(|| {
                    // SAFETY: the argument is a valid limit.
                    unsafe { libc::setrlimit(libc::RLIMIT_AS, &libc::rlimit { rlim_cur: 0, rlim_max: 0 }) };
                    blocks.iter_mut().for_each(|block| _ = block.try_reserve_exact(2));
                    reserve = None;
                })
            });
            message.contains("no memory left")
        }));
    }

    #[test]
    fn a_zeroed_gibibyte_stays_untouched() {
        const GIB: usize = 1 << 30;
        let resident_bytes = |block: &[u8]| {
            // SAFETY: this only reads a setting.
            let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
            let pages = &block[block.as_ptr().align_offset(page)..];
            let mut states = vec![0_u8; pages.len() / page];
            let start = pages.as_ptr().cast_mut().cast();
            // SAFETY: the range is mapped and aligned, and there is a byte for each of its pages.
            assert_eq!(unsafe { libc::mincore(start, states.len() * page, states.as_mut_ptr()) }, 0);
            states.iter().filter(|&state| state & 1 == 1).count() * page
        };
        let (zeros, report) = measure(|| black_box(vec![0_u8; GIB]));
        assert_eq!((report.calls(), report.peak_bytes), (1, GIB));
        // A huge page at either end may hold the allocator's own data.
        assert!(resident_bytes(&zeros) <= 4 << 20);
        assert_eq!((zeros[0], zeros[GIB / 2], zeros[GIB - 1]), (0, 0, 0));
    }
}
