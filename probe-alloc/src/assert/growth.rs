//! Whether repeating an operation keeps more and more.
//!
//! The repeats are cut into windows, each as long as all before it, so that even a list that doubles
//! its capacity grows in every one. Memory that comes and goes moves between a floor and a ceiling
//! that stay put; a cache that fills once lifts them once; a leak lifts them in every window.

use std::hint::black_box;

use super::numbers::{bytes_per, count, grouped};
use super::sites::{self, Figure};
use super::{ALL_THREADS, exceeds_tolerance, fail};
use crate::measure::{Measurement, ProcessTurn, warn_if_future};
use crate::{Handle, Report};

/// By default an operation can pass from `FEWEST_REPEATS` on, and fails only after `MOST_REPEATS`.
const FEWEST_REPEATS: usize = 256;
const MOST_REPEATS: usize = 4096;
/// By default an operation fails early once it has grown to keep this much.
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
/// **Only this thread is counted**, and the workers that a [`Handle`] lets in. A leak in a spawned task or
/// on another thread passes, and a future that `operation` returns is not awaited. For those, use
/// [`whole_process`](crate::whole_process).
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
pub fn assert_no_growth<T>(operation: impl FnMut() -> T) {
    repeat(Plan::DEFAULT, None, operation);
}

/// Like [`assert_no_growth`], with exactly this many repeats. Growth must end in the first half.
///
/// Choose fewer for a slow operation. Choose more for a large cache, or to see a leak into room that
/// was reserved beforehand: it must show within the first eighth of the repeats. It too counts
/// only this thread.
///
/// # Panics
/// Also if `repeats` is below 32.
#[track_caller]
pub fn assert_no_growth_over<T>(repeats: usize, operation: impl FnMut() -> T) {
    repeat(Plan::exactly(repeats), None, operation);
}

/// If `turn` is given, every thread is counted.
#[track_caller]
pub(super) fn repeat<T>(plan: Plan, turn: Option<&ProcessTurn>, mut operation: impl FnMut() -> T) {
    warn_if_future::<T>("whole_process::assert_no_growth_async");
    Repeats::new(plan, Measurement::start(turn)).run(&mut || drop(black_box(operation())));
}

/// How many repeats there may be.
#[derive(Clone, Copy)]
pub(super) struct Plan {
    fewest: usize,
    most: usize,
}

impl Plan {
    pub const DEFAULT: Self = Self { fewest: FEWEST_REPEATS, most: MOST_REPEATS };

    #[track_caller]
    pub fn exactly(repeats: usize) -> Self {
        assert!(repeats >= MIN_REPEATS, "`repeats` must be at least {MIN_REPEATS}");
        Self { fewest: repeats, most: repeats }
    }
}

/// The least and the most that was retained between repeats, both ends included.
#[derive(Clone, Copy, Default)]
struct Window {
    repeats: usize,
    floor: usize,
    ceiling: usize,
}

/// The repeats that have run so far, and what they have retained.
pub(super) struct Repeats {
    plan: Plan,
    measurement: Measurement,
    done: usize,
    /// The present window ends after `plan.most` repeats, halved this often.
    halvings: u32,
    window: Window,
    previous: Window,
    /// The figures at the present window's start.
    earlier: Report,
    rises: usize,
}

impl Repeats {
    #[track_caller]
    pub fn new(plan: Plan, measurement: Measurement) -> Self {
        let (earlier, halvings, window) = (measurement.report(), plan.most.ilog2(), Window::default());
        Self { plan, measurement, done: 0, halvings, window, previous: window, earlier, rises: 0 }
    }

    pub fn handle(&self) -> &Handle {
        &self.measurement.handle
    }

    #[track_caller]
    pub fn run(mut self, operation: &mut dyn FnMut()) {
        loop {
            self.handle().enter(&mut *operation);
            if self.has_passed() {
                return;
            }
        }
    }

    /// Call it after each repeat. It panics if the operation has failed.
    #[track_caller]
    pub fn has_passed(&mut self) -> bool {
        let (retained, Window { repeats, floor, ceiling }) =
            (self.measurement.totals().live_bytes, self.window);
        self.window =
            Window { repeats: repeats + 1, floor: floor.min(retained), ceiling: ceiling.max(retained) };
        self.done += 1;
        self.done == self.plan.most >> self.halvings && self.end_window()
    }

    #[track_caller]
    fn end_window(&mut self) -> bool {
        let Self { plan: Plan { fewest, most }, done, window, previous, .. } = *self;
        let report = self.measurement.report();
        let floor_rose = exceeds_tolerance(window.floor.saturating_sub(previous.floor), previous.repeats);
        let ceiling_rose = exceeds_tolerance(window.ceiling.saturating_sub(previous.ceiling), window.repeats);
        self.rises = if floor_rose { self.rises + 1 } else { 0 };
        let is_last = done == most || fewest < most && done >= MIN_REPEATS && window.floor > MAX_RETAINED / 2;
        if is_last && ceiling_rose && self.rises >= RISES {
            fail(|| self.message(&report));
        }
        let start = report.retained_bytes;
        (self.window, self.previous) = (Window { repeats: 0, floor: start, ceiling: start }, window);
        (self.earlier, self.halvings) = (report, self.halvings.saturating_sub(1));
        done == most || done >= fewest && !floor_rose && !ceiling_rose
    }

    fn message(&self, report: &Report) -> String {
        let rate = |bytes| format!("{} per repeat", bytes_per(bytes, self.window.repeats));
        format!(
            "every repeat keeps more memory: {}\n  {} retained after {}, and {} after {}\n{}{}",
            rate(self.window.ceiling - self.previous.ceiling),
            count(self.earlier.retained_bytes, "byte"),
            count(self.done - self.window.repeats, "repeat"),
            grouped(report.retained_bytes as u64),
            grouped(self.done as u64),
            sites::describe(Figure::Retained, Some(&self.earlier), report, rate),
            if self.measurement.is_of_process { ALL_THREADS } else { "" },
        )
    }
}
