//! Sends reports to the collector, and holds a thread while the collector scans the heap.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::time::Duration;

use crate::recorder::builtin;
use crate::recorder::os::sys;
use crate::recorder::transport::connection;
use crate::recorder::wire::entry::Entry;
use crate::recorder::wire::inspect::{Inspection, Pause, Progress, ProgressWords, Serial};
use crate::{pause, tls};

/// How long other threads stay out of the allocator, for the collector to stop them.
const GATE_PATIENCE: Duration = Duration::from_secs(1);

/// The id of the inspected process. A child that it forks is not scanned.
static PID: AtomicU32 = AtomicU32::new(0);

const OPEN: u32 = 0;
const PEAK_REACHED: u32 = 1;
const PAUSING: u32 = 2;
static GATE: AtomicU32 = AtomicU32::new(OPEN);
static IS_PAST_PEAK: AtomicBool = AtomicBool::new(false);

pub static PROGRESS: ProgressWords =
    ProgressWords { start: AtomicU64::new(0), operations: AtomicU64::new(0), waiting: AtomicU64::new(0) };

pub fn begin() {
    PID.store(sys::process_id(), Relaxed);
    PROGRESS.start.store(now().as_nanos() as u64, SeqCst);
    send(Inspection::Started { address: (&raw const PROGRESS) as u64, value: PROGRESS.start.load(Relaxed) });
}

pub fn inspected_pid() -> u32 {
    PID.load(Relaxed)
}

fn now() -> Duration {
    const CLOCK_MONOTONIC: i32 = 1;
    sys::time(CLOCK_MONOTONIC).unwrap_or_default()
}

pub fn send_time() {
    send(Inspection::Time(Progress { time: now(), operations: PROGRESS.operations.load(Relaxed) }));
}

pub fn send(inspection: Inspection) -> Option<()> {
    builtin::write(tls::thread(), Entry::Inspection(inspection))
}

/// The allocation that makes the peak, if this run is for the scan there.
#[inline(always)]
pub fn peak_allocation() -> Option<Serial> {
    Some(Serial(connection::current()?.header.pause_after.load(Relaxed))).filter(|serial| serial.0 != 0)
}

pub fn is_past_peak() -> bool {
    IS_PAST_PEAK.load(Relaxed)
}

/// Waits for a scan if this thread's next allocation makes the peak.
#[inline(always)]
pub fn before_allocation() {
    let thread = tls::thread();
    if peak_allocation() == Some(thread.serial.get().next()) && !thread.is_muted.get() {
        wait_for_collector(Pause::BeforePeak);
    }
}

/// Has the next allocator call pause, if the collector asked for that after this allocation. By then
/// the new block has been put in its place.
pub fn note_allocation(serial: Serial) {
    if peak_allocation() == Some(serial) {
        GATE.store(PEAK_REACHED, Release);
    }
}

/// Waits if a scan at the peak is due or under way. Call it before an allocator call changes anything.
#[inline(always)]
pub fn pass_gate() {
    if GATE.load(Acquire) != OPEN {
        wait_at_gate();
    }
}

#[cold]
fn wait_at_gate() {
    if tls::thread().is_muted.get() {
        return;
    }
    if GATE.compare_exchange(PEAK_REACHED, PAUSING, SeqCst, SeqCst).is_ok() {
        IS_PAST_PEAK.store(true, Relaxed);
        wait_for_collector(Pause::Peak);
    } else {
        sys::futex_wait(&GATE, PAUSING, GATE_PATIENCE);
    }
    // Each thread that leaves lets the next one go.
    GATE.store(OPEN, Release);
    sys::futex_wake_one(&GATE);
}

pub fn pause(reason: Pause) {
    pass_gate();
    wait_for_collector(reason);
}

pub fn wait_for_collector(reason: Pause) {
    if PID.load(Relaxed) == sys::process_id() {
        PROGRESS.waiting.fetch_add(1, Relaxed);
        pause::until_resumed(|ticket| {
            if reason != Pause::Window {
                send_time();
            }
            send(Inspection::Paused { ticket, reason })
        });
        PROGRESS.waiting.fetch_sub(1, Relaxed);
    }
}
