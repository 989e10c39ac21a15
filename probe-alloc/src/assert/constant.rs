//! Whether memory depends on the size of the job.

use std::hint::black_box;

use super::numbers::{bytes_per, grouped};
use super::sites::{self, Figure};
use super::stack::{Gauge, STACK_BYTES, StackUse, with_gauge};
use super::{ALL_THREADS, exceeds_tolerance, fail};
use crate::measure::{Measurement, ProcessTurn, require_allocator, warn_if_future};
use crate::{Handle, Report};

pub(super) const DEFAULT_UNITS: usize = 100_000;
const MIN_UNITS: usize = 1000;
/// Stack differences up to this are ignored, as an allocator call's depth depends on the allocator's state.
const STACK_NOISE: usize = 8 << 10;

/// What [`assert_constant_memory`] found when it passed.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Scaling {
    /// N: the runs at N and 2N were compared.
    pub units: usize,
    /// The peak of the heap at 2N.
    pub peak_bytes: usize,
    /// How much the heap grew for each further unit; 0 if it shrank.
    pub heap_bytes_per_unit: f64,
    /// The same for the stack. A difference of up to 8 KiB in all counts as none.
    pub stack_bytes_per_unit: f64,
}

/// Panics if the heap or the stack that `work` needs grows with `n`, its number of units.
///
/// After a warm-up, `work` runs with 100,000 and with 200,000 units. Its peak heap, the heap that it
/// retains and its stack may each rise by a tenth of a byte per unit. So a buffer may take one more
/// step, but keeping even a bit per unit fails. Make the input as it is needed, or [`untracked`](crate::untracked).
///
/// `work` runs on a thread with a large stack. If small runs show that it would overflow even that,
/// fewer units are used.
///
/// **Only that thread is counted**, and the workers that a [`Handle`] lets in. Growth in a spawned task or
/// on another thread passes, and a future that `work` returns is not awaited. For those, use
/// [`whole_process`](crate::whole_process).
///
/// ```
/// # #[global_allocator]
/// # static GLOBAL: probe_alloc::LockedAllocator<std::alloc::System> = probe_alloc::LockedAllocator::system();
/// let scaling = probe_alloc::assert_constant_memory(|n| (0..n).map(|i| i.to_string().len()).sum::<usize>());
/// assert_eq!(scaling.stack_bytes_per_unit, 0.0);
/// ```
///
/// # Panics
/// Also if `work` does, and where [`measure`](crate::measure()) would.
#[track_caller]
pub fn assert_constant_memory<T>(work: impl FnMut(usize) -> T + Send) -> Scaling {
    assert_constant_memory_at(DEFAULT_UNITS, work)
}

/// Like [`assert_constant_memory`], with `units` and twice that.
///
/// Choose fewer units for slow work, and more if a buffer is still filling at the default. It too
/// counts only the thread that runs `work`.
///
/// # Panics
/// Also if `units` is below 1,000, where growth of the stack could not be told from noise.
#[track_caller]
pub fn assert_constant_memory_at<T>(units: usize, work: impl FnMut(usize) -> T + Send) -> Scaling {
    check(units, None, work)
}

#[track_caller]
fn require_units(units: usize) {
    assert!((MIN_UNITS..=usize::MAX / 2).contains(&units), "`units` must be from 1,000 to `usize::MAX / 2`");
}

/// If `turn` is given, every thread is counted.
#[track_caller]
pub(super) fn check<T>(
    units: usize,
    turn: Option<&ProcessTurn>,
    mut work: impl FnMut(usize) -> T + Send,
) -> Scaling {
    warn_if_future::<T>("whole_process::assert_constant_memory_async");
    require_units(units);
    require_allocator();
    let outer = Handle::try_current();
    let [small, large] = with_gauge(|gauge| {
        let mut runs = || compare(gauge, units, turn, &mut |n| drop(black_box(work(black_box(n)))));
        match &outer {
            Some(outer) => outer.enter(runs),
            None => runs(),
        }
    });
    judge(&small, &large, turn.is_some())
}

/// A future runs on its executor's stack, so this measures no stack and needs no small trial runs.
pub(super) async fn check_async<T>(units: usize, turn: &ProcessTurn, mut work: impl AsyncFnMut(usize) -> T) {
    async fn run<T>(units: usize, turn: &ProcessTurn, work: &mut impl AsyncFnMut(usize) -> T) -> Run {
        let measurement = Measurement::start(Some(turn));
        measurement.handle.enter_future(async { drop(black_box(work(black_box(units)).await)) }).await;
        Run { units, heap: measurement.report(), stack: StackUse::default() }
    }
    require_units(units);
    let _warm_up = run(units, turn, &mut work).await;
    let small = run(units, turn, &mut work).await;
    judge(&small, &run(2 * units, turn, &mut work).await, true);
}

struct Run {
    units: usize,
    heap: Report,
    stack: StackUse,
}

impl Run {
    fn stack_growth(&self, smaller: &Self) -> usize {
        let growth = self.stack.bytes.saturating_sub(smaller.stack.bytes);
        if growth > STACK_NOISE { growth } else { 0 }
    }

    /// How much stack to expect of the next run.
    fn next_stack(&self) -> usize {
        if self.stack.is_off_scale { STACK_BYTES } else { self.stack.bytes }
    }
}

/// Warms up, and returns the two runs to compare: one of N units and one of 2N.
fn compare(
    gauge: &Gauge,
    mut units: usize,
    turn: Option<&ProcessTurn>,
    work: &mut dyn FnMut(usize),
) -> [Run; 2] {
    let mut run = |units, expected_stack| {
        let measurement = Measurement::start(turn);
        let stack = gauge.read(expected_stack, &mut || measurement.handle.enter(|| work(units)));
        Run { units, heap: measurement.report(), stack }
    };
    let mut previous = run(8, 0);
    let (mut pilot, mut done, mut per_unit) = (64, previous.units, 0);
    // Small runs show whether the large ones would overflow the stack.
    while pilot <= units / 64 || pilot == 64 {
        let small = run(pilot, previous.next_stack().saturating_mul(32));
        previous = run(2 * pilot, small.next_stack());
        per_unit = previous.stack_growth(&small) / pilot;
        while per_unit.saturating_mul(2 * units) > STACK_BYTES / 2 {
            units /= 2;
            if units < MIN_UNITS.max(4 * pilot) {
                return [small, previous];
            }
        }
        (done, pilot) = (done + 3 * pilot, pilot.saturating_mul(64));
    }
    // The warm-up is N units in all. A list that outlives the runs is then N, 2N and 4N long after
    // each, so one that doubles its capacity does so once in each run, and more in the second.
    let warm_up = run(units - done, previous.next_stack().max(per_unit * units));
    let small = run(units, warm_up.next_stack());
    let large = run(2 * units, small.next_stack());
    [small, large]
}

#[track_caller]
fn judge(small: &Run, large: &Run, is_of_process: bool) -> Scaling {
    let units = small.units;
    let growth = |figure: Figure| figure.of_report(&large.heap).saturating_sub(figure.of_report(&small.heap));
    // A large buffer early in the run can keep a leak out of the peak.
    let figure =
        if growth(Figure::Retained) > growth(Figure::Peak) { Figure::Retained } else { Figure::Peak };
    let (heap, stack) = (growth(figure), large.stack_growth(small));

    if exceeds_tolerance(heap.max(stack), units) {
        fail(|| {
            let [n, twice] = [small, large].map(|run| grouped(run.units as u64));
            let mut parts = Vec::new();
            if exceeds_tolerance(stack, units) {
                let bound = if large.stack.is_off_scale { "at least " } else { "" };
                let rate = bytes_per(stack_in_tenths(stack, units), 10);
                parts.push(format!(
                    "the stack grows by {bound}{rate} per unit, from n = {n} to n = {twice}\n  \
                     look for a recursion, or a chain of boxes that is dropped recursively"
                ));
            }
            // Pilot runs are too short to judge the heap by.
            if exceeds_tolerance(heap, units) && units >= MIN_UNITS {
                let what = if figure == Figure::Peak { "at the peak" } else { "retained" };
                let [before, after] = [small, large].map(|run| grouped(figure.of_report(&run.heap) as u64));
                let rate = |bytes| format!("{} per unit", bytes_per(bytes, units));
                parts.push(format!(
                    "the heap grows by {}\n  {before} bytes {what} for n = {n}, and {after} for n = {twice}\n{}",
                    rate(heap),
                    sites::describe(figure, Some(&small.heap), &large.heap, rate),
                ));
            }
            let note = if is_of_process { ALL_THREADS } else { "" };
            format!("memory is not constant: {}{note}", parts.join("\nand "))
        });
    }
    Scaling {
        units,
        peak_bytes: large.heap.peak_bytes,
        heap_bytes_per_unit: heap as f64 / units as f64,
        stack_bytes_per_unit: stack_in_tenths(stack, units) as f64 / 10.0,
    }
}

/// The stack's growth in tenths of a byte per unit. Any finer digit would be noise.
fn stack_in_tenths(growth: usize, units: usize) -> usize {
    (growth as f64 * 10.0 / units as f64).round() as usize
}
