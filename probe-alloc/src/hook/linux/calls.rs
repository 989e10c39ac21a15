//! Reports each allocator call to the recorder, the sampler and the probes.

use std::sync::atomic::Ordering::Relaxed;

use super::connection::{Library, RECORDER, SAW_TRIAL, Sampler, load, send_full_name};
use crate::hook::suspects;
use crate::recorder::abi::{DOUBTFUL_FREE, Host};
use crate::recorder::probes::{self, Block};
use crate::recorder::sample;
use crate::recorder::usdt::Probe;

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
            let words = [pointer as u64, size as u64];
            // SAFETY: these are the bytes of the words.
            unsafe { (recorder.note)(DOUBTFUL_FREE, words.as_ptr().cast(), size_of_val(&words)) };
        }
        (recorder.freeing)(pointer);
    }
}

/// `pointer` is null if the reallocation failed.
#[inline(always)]
pub fn record_reallocated(pointer: usize, size: usize) {
    if let Some(recorder) = load(&RECORDER) {
        suspects::allocated(pointer, size);
        (recorder.reallocated)(pointer, size);
    }
}

#[inline(always)]
pub fn allocated(is_measured: bool, pointer: usize, size: usize) {
    let thread = Library::thread();
    if thread.is_muted.get() {
        return SAW_TRIAL.store(true, Relaxed);
    }
    record_allocated(pointer, size);
    if sample::is_asked_for() {
        sample::allocated::<Sampler>(pointer, size);
    }
    let probe = if is_measured { Probe::AllocLocked } else { Probe::Alloc };
    if probe.is_attached() {
        probes::fire(thread, probe, Block { pointer, size: Some(size) }, None);
        if Probe::Context.is_attached() && !thread.probes.has_full_name.replace(true) {
            send_full_name();
        }
    }
}

#[inline(always)]
pub fn freeing(is_measured: bool, pointer: usize, size: usize) {
    record_freeing(pointer, size);
    if sample::is_asked_for() {
        sample::freeing::<Sampler>(pointer);
    }
    let probe = if is_measured { Probe::DeallocLocked } else { Probe::Dealloc };
    if probe.is_attached() {
        probes::fire(Library::thread(), probe, Block { pointer, size: Some(size) }, None);
    }
}

#[inline(always)]
pub fn reallocating(old: usize, old_size: usize) {
    if let Some(recorder) = load(&RECORDER) {
        (recorder.reallocating)(old, old_size);
    }
}

/// `pointer` is null if the reallocation failed.
#[inline(always)]
pub fn reallocated(is_measured: bool, pointer: usize, size: usize, old: usize, old_size: usize) {
    record_reallocated(pointer, size);
    let probe = if is_measured { Probe::ReallocLocked } else { Probe::Realloc };
    if probe.is_attached() && pointer != 0 {
        let old = Block { pointer: old, size: Some(old_size) };
        probes::fire(Library::thread(), probe, Block { pointer, size: Some(size) }, Some(old));
    }
}

/// Whether `watchers` want only samples, and this call is none. Its bytes are then counted.
#[inline(always)]
pub fn passes_over_allocation(watchers: u64, size: usize) -> bool {
    let countdown = &Library::thread().countdown;
    countdown.request.get() == watchers && countdown.passes_over(size)
}

/// Whether `watchers` want only samples, and this block is none.
#[inline(always)]
pub fn passes_over_free(watchers: u64, pointer: usize) -> bool {
    watchers & !sample::REQUEST_BITS == 0 && !sample::may_hold(pointer)
}

/// Calls `real`, which reallocates.
#[inline(always)]
pub fn sample_reallocation(
    old: usize,
    old_size: usize,
    size: usize,
    real: impl FnOnce() -> *mut u8,
) -> *mut u8 {
    let resizing = sample::is_asked_for().then(|| sample::reallocating::<Sampler>(old, old_size));
    let pointer = real();
    if let Some(resizing) = resizing {
        sample::reallocated::<Sampler>(resizing, pointer as usize, size);
    }
    pointer
}
