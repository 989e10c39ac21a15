//! The assertions of a `Report`, and their messages.

mod support;

use std::alloc::System;
use std::hint::black_box;

use probe_alloc::{LockedAllocator, Report, measure};
use support::{HAS_SITES, assert_has, failure};

#[global_allocator]
static GLOBAL: LockedAllocator<System> = LockedAllocator::system();

const FIRST_LINE: u32 = line!() + 5;

/// One line makes the most calls, one the most bytes, one the peak, and one the leak.
#[inline(never)]
fn work() -> Vec<u8> {
    (0..1200).for_each(|_| drop(black_box(Box::new(0_u8))));
    (0..10).for_each(|_| drop(black_box(vec![0_u8; 900])));
    drop(black_box(vec![0_u8; 2000]));
    black_box(vec![0; 30])
}

#[test]
fn each_limit_passes_at_its_figure_and_fails_below_it_at_the_right_line() {
    type Assertion = fn(&Report, usize) -> &Report;
    let cases: [(Assertion, _, _, _); 4] = [
        (Report::assert_calls_at_most, 1212, "1,212 calls to allocate or reallocate", "1,200 calls"),
        (
            Report::assert_bytes_at_most,
            12_230,
            "12,230 bytes allocated, expected at most 12,229",
            "9,000 bytes",
        ),
        (Report::assert_peak_at_most, 2000, "2,000 bytes live at the peak", "2,000 bytes"),
        (Report::assert_retained_at_most, 30, "30 bytes retained", "30 bytes"),
    ];
    let mut runs = 0;
    let (_kept, report) = measure(|| (runs += 1, work()));
    for (line, (assertion, figure, headline, share)) in (FIRST_LINE..).zip(cases) {
        assertion(&report, figure);
        let message = failure(|| assertion(&report, figure - 1));
        assert_has(&message, headline);
        assert_has(
            &message,
            "1,212 allocations, 0 reallocations, 1,211 deallocations; 12,230 bytes allocated",
        );
        if !cfg!(debug_assertions) && message.contains("note: for `file:line`") {
            assert_has(&message, share);
        } else if HAS_SITES {
            assert_has(&message, &format!("top call sites:\n  {share} at tests/limits.rs:{line} in "));
        } else {
            assert_has(
                &message,
                if cfg!(traced) { "`symbolize` feature" } else { "not recorded on this platform" },
            );
        }
    }
    assert_eq!(runs, 1);
}

#[test]
fn no_frees_allows_allocations_and_names_the_line_that_frees() {
    let (kept, report) = measure(|| support::block(1));
    report.assert_no_frees();
    let many: Vec<_> = (0..300).map(|_| support::block(1)).collect();
    let (line, report) = measure(|| (drop(kept), line!()).1);
    let message = failure(|| report.assert_no_allocations().assert_no_frees());
    assert_has(&message, "1 block freed, expected none");
    if HAS_SITES && cfg!(debug_assertions) {
        assert_has(&message, &format!("1 block at tests/limits.rs:{line} in "));
    }
    assert_has(&failure(|| _ = measure(|| drop(many)).1.assert_no_frees()), "301 blocks freed");
}

#[test]
fn no_allocations_allows_frees_but_no_reallocation() {
    let (older, mut grown) = (support::block(1), support::block(1));
    measure(|| drop(older)).1.assert_no_allocations().assert_no_leaks();
    let ((), report) = measure(|| black_box(&mut grown).reserve_exact(2));
    assert_has(
        &failure(|| report.assert_no_allocations()),
        "1 call to allocate or reallocate, expected none",
    );
    assert_has(&failure(|| report.assert_no_leaks()), "1 byte retained, expected none");
}

#[inline(never)]
fn descend(depth: usize) {
    drop(black_box(Box::new(0_u8)));
    if depth > 1 {
        descend(black_box(depth - 1));
    }
    black_box(());
}

#[test]
fn calls_on_stacks_too_deep_to_record_are_counted_and_shown() {
    let deep = std::thread::Builder::new().stack_size(64 << 20).spawn(|| measure(|| descend(5_000)).1);
    let report = deep.unwrap().join().unwrap();
    assert_eq!(report.calls(), 5_000);
    if HAS_SITES {
        assert_has(
            &failure(|| report.assert_no_allocations()),
            "calls on stacks too deep or too many to record",
        );
    } else {
        support::skip("needs call sites to check the message");
    }
}

#[test]
fn a_failure_adds_only_its_panic_to_the_measurement_around_it() {
    let (_kept, report) = measure(work);
    let (_, outer) = measure(|| {
        // Symbolizing makes thousands of calls, as does a hook that prints a backtrace.
        let failing = std::panic::AssertUnwindSafe(|| report.assert_no_leaks());
        std::panic::catch_unwind(failing).map(drop).unwrap_err()
    });
    if std::env::var_os("RUST_BACKTRACE").is_none_or(|setting| setting == "0") {
        outer.assert_calls_at_most(20);
    }
}
