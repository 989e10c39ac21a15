//! Sends reports to the collector, and holds a thread while the collector scans the heap.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::time::Duration;

use crate::recorder::builtin;
use crate::recorder::os::sys;
use crate::recorder::transport::connection;
use crate::recorder::wire::entry::Entry;
use crate::recorder::wire::inspect::{Inspection, Pause, Serial};
use crate::{pause, tls};

/// How long other threads stay out of the allocator, for the collector to stop them.
const GATE_PATIENCE: Duration = Duration::from_secs(1);

/// The id of the inspected process. A child that it forks is not scanned.
static PID: AtomicU32 = AtomicU32::new(0);

const OPEN: u32 = 0;
const PEAK_REACHED: u32 = 1;
const PAUSING: u32 = 2;
static GATE: AtomicU32 = AtomicU32::new(OPEN);

pub fn begin() {
    static START: AtomicU64 = AtomicU64::new(0);
    PID.store(sys::process_id(), Relaxed);
    START.store(now().as_nanos() as u64, SeqCst);
    send(Inspection::Started { address: START.as_ptr() as u64, value: START.load(Relaxed) });
}

pub fn inspected_pid() -> u32 {
    PID.load(Relaxed)
}

fn now() -> Duration {
    const CLOCK_MONOTONIC: i32 = 1;
    sys::time(CLOCK_MONOTONIC).unwrap_or_default()
}

pub fn send_time() {
    send(Inspection::Time(now()));
}

pub fn send(inspection: Inspection) -> Option<()> {
    builtin::write(tls::thread(), Entry::Inspection(inspection))
}

/// Has the next allocator call pause, if the collector asked for that after this allocation. By then
/// the new block has been put in its place.
pub fn note_allocation(serial: Serial) {
    if connection::current().is_some_and(|shared| shared.header.pause_after.load(Relaxed) == serial.0) {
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
        wait_for_scan(Pause::Peak);
    } else {
        sys::futex_wait(&GATE, PAUSING, GATE_PATIENCE);
    }
    // Each thread that leaves lets the next one go.
    GATE.store(OPEN, Release);
    sys::futex_wake_one(&GATE);
}

pub fn pause(reason: Pause) {
    pass_gate();
    wait_for_scan(reason);
}

fn wait_for_scan(reason: Pause) {
    if PID.load(Relaxed) == sys::process_id() {
        pause::until_resumed(|ticket| {
            send_time();
            send(Inspection::Paused { ticket, reason })
        });
    }
}
