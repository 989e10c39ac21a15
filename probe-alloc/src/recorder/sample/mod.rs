//! Picks allocator calls at random by their bytes, and follows the picked blocks until they are freed.
//! `wire/sample.rs` gives the probabilities.
//!
//! Most calls are ruled out by [`passes_over`] or [`may_hold`], which take a few instructions. Only the
//! rest come to the other functions here, which hand each sample to their argument `report`.

mod blocks;
mod countdown;
mod request;

use std::num::NonZeroU64;

use super::thread::Thread;
use super::wire::sample::Sample;
#[allow(unused_imports, reason = "only the attached shim forgets")]
pub use blocks::{forget_all as forget_blocks, may_hold};
#[allow(unused_imports, reason = "only `LockedAllocator` reads requests, and only the shim sets them")]
pub use request::{BY_COLLECTOR, REQUEST_BITS, is_asked_for, read_settings, set};

/// Whether an allocation of `size` bytes is certainly not picked. If so, its bytes have been counted.
#[inline(always)]
pub fn passes_over(thread: &Thread, size: usize) -> bool {
    thread.countdown.request.get() == request::current() && thread.countdown.passes_over(size)
}

/// Makes the child of a `fork` draw gaps of its own.
pub fn forked(thread: &Thread) {
    thread.countdown.left.set(0);
    request::forget_seed();
}

/// Adds a block to the picked ones, and returns its address unless it is null or there is no memory.
fn remember(report: fn(Sample), pointer: usize) -> Option<NonZeroU64> {
    let pointer = NonZeroU64::new(pointer as u64)?;
    if blocks::insert(pointer).is_none() {
        report(Sample::Dropped);
        return None;
    }
    Some(pointer)
}

/// Removes a block from the picked ones, and returns its address if it was among them.
fn forget(thread: &Thread, pointer: usize) -> Option<NonZeroU64> {
    NonZeroU64::new(pointer as u64).filter(|&pointer| !thread.is_muted.get() && blocks::remove(pointer))
}

#[inline(never)]
pub fn allocated(thread: &Thread, report: fn(Sample), pointer: usize, size: usize) {
    if let Some((interval, true)) = countdown::spend(thread, size)
        && let Some(pointer) = remember(report, pointer)
    {
        report(Sample::Alloc { pointer, size: size as u64, interval });
    }
}

#[inline(never)]
pub fn freeing(thread: &Thread, report: fn(Sample), pointer: usize) {
    if let Some(pointer) = forget(thread, pointer) {
        report(Sample::Free { pointer });
    }
}

/// A reallocation that is under way.
#[derive(Clone, Copy)]
pub struct Resizing {
    /// The old block's address, if that block had been picked.
    old: Option<NonZeroU64>,
    old_size: usize,
}

/// Where `old_size` is a guess, one that is too high gives better estimates than one that is too low.
#[inline(never)]
pub fn reallocating(thread: &Thread, report: fn(Sample), old: usize, old_size: usize) -> Resizing {
    let old = forget(thread, old).inspect(|&old| report(Sample::ReallocStart { old }));
    Resizing { old, old_size }
}

#[inline(never)]
pub fn reallocated(thread: &Thread, report: fn(Sample), resizing: Resizing, pointer: usize, size: usize) {
    let Resizing { old, old_size } = resizing;
    let Some((interval, is_picked)) = countdown::spend(thread, size) else { return };
    if pointer == 0 {
        if old.and_then(|old| remember(report, old.get() as usize)).is_some() {
            report(Sample::ReallocFailed);
        }
        return;
    }
    let (pointer, has_start) = (is_picked.then(|| remember(report, pointer)).flatten(), old.is_some());
    if pointer.is_some() || has_start {
        let (size, old_size) = (size as u64, old_size as u64);
        report(Sample::Realloc { pointer, size, old_size, interval, has_start });
    }
}
