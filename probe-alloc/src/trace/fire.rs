//! Allocator operations, as the probes report them.

use std::sync::atomic::Ordering::Relaxed;

use super::announce::ensure_introduced;
use super::describe::walked_id;
use super::output::next_sequence;
use super::probes::Probe;
use super::thread::Thread;
use super::unwind::Registers;
use super::{Output, process};

/// Apart, so that the unwinder's large frame is gone when the probe fires: perf copies only 8 KB of stack.
#[inline(never)]
fn current_stack(thread: &Thread) -> u64 {
    walked_id(thread, Output::Probes, Registers::here())
}

/// Fires an attached probe. `old` is the pointer and size that a reallocation started from.
#[inline(never)]
pub fn operation(probe: Probe, pointer: usize, size: usize, old: Option<(usize, usize)>) {
    let thread = crate::current_thread();
    if thread.muted.get() {
        return;
    }
    ensure_introduced(thread, Output::Probes);
    let needs_stack = Probe::Stack.is_attached() && !matches!(probe, Probe::Dealloc | Probe::DeallocLocked);
    let stack = if needs_stack { current_stack(thread) } else { 0 };
    let process = process::current();
    let (third, fourth) = match old {
        Some((pointer, size)) => (pointer as u64, size as u64),
        None => (process.pid.load(Relaxed).into(), process.build_id.load(Relaxed)),
    };
    probe.fire([pointer as u64, size as u64, third, fourth, next_sequence(thread, probe), stack]);
}
