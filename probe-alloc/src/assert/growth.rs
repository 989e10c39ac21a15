//! Whether repeating an operation keeps more and more.
//!
//! The repeats are cut into windows, each as long as all before it, so that even a list that doubles
//! its capacity grows in every one. Memory that comes and goes moves between a floor and a ceiling
//! that stay put; a cache that fills once lifts them once; a leak lifts them in every window.

use std::hint::black_box;

use super::numbers::{bytes_per, count, grouped};
use super::sites::{self, Figure};
use super::{exceeds_tolerance, fail};
use crate::measure::Measurement;

/// The default may pass from this many repeats on, and fails only after the most.
const FEWEST_REPEATS: usize = 256;
const MOST_REPEATS: usize = 4096;
/// The default fails early once a growing operation has kept this much.
const MAX_RETAINED: usize = 1 << 30;
/// The floor must rise in this many windows in a row.
const RISES: usize = 3;
/// The fewest repeats that give that many rises after a first window of warm-up.
const MIN_REPEATS: usize = 2 << (RISES + 1);

/// Panics if `operation` keeps more memory with every repeat, and names the call sites that keep it.
///
/// It passes after 256 repeats if what they retain has stopped growing, and otherwise goes on for up
/// to 4,096. So a cache passes if it fills once, or gains an entry per repeat up to a limit of 2,048.
/// Keeping over a tenth of a byte per repeat fails, also in a list that grows in steps. The value that
/// `operation` returns is dropped.
///
/// ```
/// # #[global_allocator]
/// # static GLOBAL: probe_alloc::LockedAllocator<std::alloc::System> = probe_alloc::LockedAllocator::system();
/// let mut lengths = std::collections::HashMap::new();
/// probe_alloc::assert_no_growth(|| *lengths.entry("key".to_owned()).or_insert(3));
/// ```
///
/// ```should_panic
/// # #[global_allocator]
/// # static GLOBAL: probe_alloc::LockedAllocator<std::alloc::System> = probe_alloc::LockedAllocator::system();
/// let mut history = Vec::new();
/// probe_alloc::assert_no_growth(|| history.push("entry".to_owned()));
/// ```
///
/// # Panics
/// Also where [`measure`](crate::measure()) would.
#[track_caller]
pub fn assert_no_growth<T>(mut operation: impl FnMut() -> T) {
    repeat(FEWEST_REPEATS, MOST_REPEATS, &mut || drop(black_box(operation())));
}

/// Like [`assert_no_growth`], with exactly this many repeats. Growth must end in the first half.
///
/// Choose fewer for a slow operation. Choose more for a large cache, or to see a leak into room that
/// was reserved beforehand: it must show within the first eighth of the repeats.
///
/// # Panics
/// Also if `repeats` is below 32.
#[track_caller]
pub fn assert_no_growth_over<T>(repeats: usize, mut operation: impl FnMut() -> T) {
    assert!(repeats >= MIN_REPEATS, "`repeats` must be at least {MIN_REPEATS}");
    repeat(repeats, repeats, &mut || drop(black_box(operation())));
}

/// The least and the most that was retained between repeats, both ends included.
#[derive(Clone, Copy, Default)]
struct Window {
    repeats: usize,
    floor: usize,
    ceiling: usize,
}

#[track_caller]
fn repeat(fewest: usize, most: usize, operation: &mut dyn FnMut()) {
    let measurement = Measurement::start();
    let mut earlier = measurement.report();
    let (mut done, mut rises, mut previous) = (0, 0, Window::default());
    for end in (0..=most.ilog2()).rev().map(|halvings| most >> halvings) {
        let start = earlier.retained_bytes;
        let mut window = Window { repeats: end - done, floor: start, ceiling: start };
        for _ in done..end {
            measurement.handle.enter(&mut *operation);
            let retained = measurement.totals().live_bytes;
            (window.floor, window.ceiling) = (window.floor.min(retained), window.ceiling.max(retained));
        }
        let report = measurement.report();

        let floor_rose = exceeds_tolerance(window.floor.saturating_sub(previous.floor), previous.repeats);
        let ceiling_rose = exceeds_tolerance(window.ceiling.saturating_sub(previous.ceiling), window.repeats);
        rises = if floor_rose { rises + 1 } else { 0 };
        let is_last = end == most || fewest < most && end >= MIN_REPEATS && window.floor > MAX_RETAINED / 2;
        if is_last && ceiling_rose && rises >= RISES {
            fail(|| {
                let rate = |bytes| format!("{} per repeat", bytes_per(bytes, window.repeats));
                format!(
                    "every repeat keeps more memory: {}\n  {} retained after {}, and {} after {}\n{}",
                    rate(window.ceiling - previous.ceiling),
                    count(earlier.retained_bytes, "byte"),
                    count(done, "repeat"),
                    grouped(report.retained_bytes as u64),
                    grouped(end as u64),
                    sites::describe(Figure::Retained, Some(&earlier), &report, rate),
                )
            });
        }
        if end >= fewest && !floor_rose && !ceiling_rose {
            return;
        }
        (done, previous, earlier) = (end, window, report);
    }
}
