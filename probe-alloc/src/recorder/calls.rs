//! Reports an allocator call to everyone who listens: the builtin recorder, the probes and the sampler.
//!
//! `LockedAllocator`, the shim's `malloc` and the allocators that the shim patches all report through
//! these functions. An allocation is reported after the real call and a free before it, so that an address
//! is released before another thread can be seen to get it. A reallocation is reported on both sides.
//!
//! A null pointer means that the call failed. The size of an old block is 0 where the hook is not told it.

use super::abi::Host;
use super::os::sys;
use super::usdt::Probe;
use super::wire::sample::Sample;
use super::{builtin, probes, sample};

/// Who is to be told of a call.
#[derive(Clone, Copy)]
pub struct Listeners {
    /// The builtin recorder, and the probes of allocator calls that are attached.
    pub every_call: bool,
    pub sampler: bool,
    /// The call is inside a measurement, so it fires the `_locked` probe in place of the plain one.
    pub is_measured: bool,
}

/// How a host reaches the builtin recorder. By default it writes to the stream of its own copy.
pub trait Reporter: Host {
    #[inline(always)]
    fn record_allocated(pointer: usize, size: usize) {
        builtin::allocated(Self::thread(), pointer, size);
    }

    #[inline(always)]
    fn record_freeing(pointer: usize, _size: usize) {
        builtin::freeing(Self::thread(), pointer);
    }

    #[inline(always)]
    fn record_reallocating(old: usize) {
        builtin::reallocating(Self::thread(), old);
    }

    #[inline(always)]
    fn record_reallocated(pointer: usize, size: usize, old: usize, old_size: usize) {
        builtin::reallocated(Self::thread(), pointer, size, old, old_size);
    }

    fn record_sample(sample: Sample) {
        builtin::sampled(Self::thread(), sample);
    }

    /// Sends the name that Rust's std has for this thread. The shim cannot know it.
    fn send_full_name() {}
}

#[inline(always)]
pub fn allocated<R: Reporter>(to: Listeners, pointer: usize, size: usize) {
    if to.every_call && pointer != 0 {
        R::record_allocated(pointer, size);
        let probe = if to.is_measured { Probe::AllocLocked } else { Probe::Alloc };
        if probe.is_attached() {
            probes::fire(R::thread(), probe, pointer, size, 0, 0);
            if Probe::Context.is_attached() {
                name_thread_to_probes::<R>();
            }
        }
    }
    if to.sampler && !sample::passes_over(R::thread(), size) {
        sample::allocated(R::thread(), report_sample::<R>, pointer, size);
    }
}

#[inline(always)]
pub fn freeing<R: Reporter>(to: Listeners, pointer: usize, size: usize) {
    if to.every_call {
        R::record_freeing(pointer, size);
        let probe = if to.is_measured { Probe::DeallocLocked } else { Probe::Dealloc };
        if probe.is_attached() {
            probes::fire(R::thread(), probe, pointer, size, 0, 0);
        }
    }
    if to.sampler && sample::may_hold(pointer) {
        sample::freeing(R::thread(), report_sample::<R>, pointer);
    }
}

/// A reallocation that has been announced, and whose result is still to be reported.
#[derive(Clone, Copy)]
pub struct Reallocation {
    old: usize,
    old_size: usize,
    sampled: Option<sample::Resizing>,
}

/// The sampler needs an old size even where the hook is not told it, so it takes `guess_old_size`.
#[inline(always)]
pub fn reallocating<R: Reporter>(
    to: Listeners,
    old: usize,
    old_size: usize,
    guess_old_size: impl FnOnce() -> usize,
) -> Reallocation {
    if to.every_call {
        R::record_reallocating(old);
    }
    let sampled =
        to.sampler.then(|| sample::reallocating(R::thread(), report_sample::<R>, old, guess_old_size()));
    Reallocation { old, old_size, sampled }
}

#[inline(always)]
pub fn reallocated<R: Reporter>(to: Listeners, call: Reallocation, pointer: usize, size: usize) {
    if to.every_call {
        R::record_reallocated(pointer, size, call.old, call.old_size);
        let probe = if to.is_measured { Probe::ReallocLocked } else { Probe::Realloc };
        if probe.is_attached() && pointer != 0 {
            probes::fire(R::thread(), probe, pointer, size, call.old, call.old_size);
        }
    }
    if let Some(resizing) = call.sampled {
        sample::reallocated(R::thread(), report_sample::<R>, resizing, pointer, size);
    }
}

fn report_sample<R: Reporter>(sample: Sample) {
    R::record_sample(sample);
    if Probe::Sample.is_attached() {
        probes::sampled(R::thread(), sample);
        if sample.has_stack() {
            name_thread_to_probes::<R>();
        }
    }
}

fn name_thread_to_probes<R: Reporter>() {
    if !R::thread().probes.has_full_name.replace(true) {
        R::send_full_name();
    }
}

/// Keeps the child of a `fork` from sampling the same calls as its parent. Call it once.
pub fn resample_after_fork<H: Host>() {
    extern "C" fn forked<H: Host>() {
        sample::forked(H::thread());
    }
    sys::run_in_forked_child(forked::<H>);
}
