//! `LockedAllocator`'s way into [`calls`], and its shortcuts for calls that few listeners want.
//!
//! The `record_` functions tell the builtin recorder alone, through the table that `connection` found.
//! While nobody else listens, the allocator calls them directly, which is quick even in a debug build.

use std::sync::atomic::Ordering::Relaxed;

use super::connection::{Library, RECORDER, SAMPLE_RECORDER, SAW_TRIAL, load, send_full_name};
use crate::hook::suspects;
use crate::recorder::abi::Host;
pub use crate::recorder::calls::Reallocation;
use crate::recorder::calls::{self, Listeners, Reporter};
use crate::recorder::sample;
use crate::recorder::wire::sample::Sample;

impl Reporter for Library {
    #[inline(always)]
    fn record_allocated(pointer: usize, size: usize) {
        record_allocated(pointer, size);
    }

    #[inline(always)]
    fn record_freeing(pointer: usize, size: usize) {
        record_freeing(pointer, size);
    }

    #[inline(always)]
    fn record_reallocating(old: usize) {
        record_reallocating(old);
    }

    #[inline(always)]
    fn record_reallocated(pointer: usize, size: usize, old: usize, old_size: usize) {
        record_reallocated(pointer, size, old, old_size);
    }

    fn record_sample(sample: Sample) {
        if load(&SAMPLE_RECORDER).is_some_and(|recorder| (recorder.sampled)(&sample.encode())) {
            send_full_name();
        }
    }

    fn send_full_name() {
        send_full_name();
    }
}

#[inline(always)]
pub fn record_allocated(pointer: usize, size: usize) {
    if let Some(recorder) = load(&RECORDER) {
        suspects::allocated(pointer, size);
        if (recorder.allocated)(pointer, size) {
            send_full_name();
        }
    }
}

#[inline(always)]
pub fn record_freeing(pointer: usize, size: usize) {
    if let Some(recorder) = load(&RECORDER) {
        if suspects::is_doubtful_free(pointer, size) {
            (recorder.suspect_free)(pointer, size);
        }
        (recorder.freeing)(pointer);
    }
}

#[inline(always)]
pub fn record_reallocating(old: usize) {
    if let Some(recorder) = load(&RECORDER) {
        (recorder.reallocating)(old);
    }
}

#[inline(always)]
pub fn record_reallocated(pointer: usize, size: usize, old: usize, old_size: usize) {
    if let Some(recorder) = load(&RECORDER) {
        suspects::allocated(pointer, size);
        (recorder.reallocated)(pointer, size, old, old_size);
    }
}

/// A tracer can attach at any time, so the sampler may listen beside all the others.
#[inline(always)]
fn listeners(is_measured: bool) -> Listeners {
    Listeners { every_call: true, sampler: sample::is_asked_for(), is_measured }
}

#[inline(always)]
pub fn allocated(is_measured: bool, pointer: usize, size: usize) {
    if Library::thread().is_muted.get() {
        return SAW_TRIAL.store(true, Relaxed);
    }
    calls::allocated::<Library>(listeners(is_measured), pointer, size);
}

#[inline(always)]
pub fn freeing(is_measured: bool, pointer: usize, size: usize) {
    calls::freeing::<Library>(listeners(is_measured), pointer, size);
}

#[inline(always)]
pub fn reallocating(old: usize, old_size: usize) -> Reallocation {
    calls::reallocating::<Library>(listeners(false), old, old_size, || old_size)
}

#[inline(always)]
pub fn reallocated(is_measured: bool, call: Reallocation, pointer: usize, size: usize) {
    calls::reallocated::<Library>(listeners(is_measured), call, pointer, size);
}

/// Whether only the sampler is watching and it does not pick this call. If so, the call's bytes have
/// been counted towards the next sample.
#[inline(always)]
pub fn passes_over_allocation(watchers: u64, size: usize) -> bool {
    let countdown = &Library::thread().countdown;
    countdown.request.get() == watchers && countdown.passes_over(size)
}

/// Whether only the sampler is watching and it did not pick this block.
#[inline(always)]
pub fn passes_over_free(watchers: u64, pointer: usize) -> bool {
    watchers & !sample::REQUEST_BITS == 0 && !sample::may_hold(pointer)
}
