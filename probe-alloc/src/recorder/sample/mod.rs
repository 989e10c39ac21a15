//! Picks calls by their bytes, and follows the blocks that were picked. `wire/sample.rs` has the rule.
//!
//! A hook first asks whether it may pass a call over, which takes a subtraction for an allocation and
//! one load for a free. Only the other calls come to the functions here.

mod blocks;
mod countdown;
mod request;

use std::num::NonZeroU64;

use super::thread::Thread;
use super::wire::sample::Sample;
pub use blocks::may_hold;
#[allow(unused_imports, reason = "only `LockedAllocator` reads requests")]
pub use request::{BY_COLLECTOR, REQUEST_BITS, is_asked_for, read_settings};

/// What sampling needs from the crate that this core is compiled into.
pub trait Reporter {
    fn thread() -> &'static Thread;
    /// Passes a sample on to all who have asked.
    fn report(sample: Sample);
}

/// For the child of a `fork`, which would otherwise pick the same call as its parent and siblings.
pub extern "C" fn forked<R: Reporter>() {
    R::thread().countdown.left.set(0);
    request::forget_seed();
}

/// `None` if the call is not picked.
fn remember<R: Reporter>(pointer: usize, is_picked: bool) -> Option<NonZeroU64> {
    let pointer = NonZeroU64::new(pointer as u64).filter(|_| is_picked)?;
    if blocks::insert(pointer).is_none() {
        R::report(Sample::Dropped);
        return None;
    }
    Some(pointer)
}

/// `None` if the block was not picked.
fn forget<R: Reporter>(pointer: usize) -> Option<NonZeroU64> {
    NonZeroU64::new(pointer as u64).filter(|&pointer| !R::thread().is_muted.get() && blocks::remove(pointer))
}

/// After an allocation, with a null pointer if it failed.
#[inline(never)]
pub fn allocated<R: Reporter>(pointer: usize, size: usize) {
    if let Some((interval, is_picked)) = countdown::spend(R::thread(), size)
        && let Some(pointer) = remember::<R>(pointer, is_picked)
    {
        R::report(Sample::Alloc { pointer, size: size as u64, interval });
    }
}

/// Before a free.
#[inline(never)]
pub fn freeing<R: Reporter>(pointer: usize) {
    if let Some(pointer) = forget::<R>(pointer) {
        R::report(Sample::Free { pointer });
    }
}

/// A reallocation that is under way.
#[derive(Clone, Copy, Default)]
pub struct Resizing {
    /// `None` unless it had been picked.
    old: Option<NonZeroU64>,
    old_size: usize,
}

/// Before a reallocation. Where `old_size` is a guess, one that is not too low gives the best figures.
#[inline(never)]
pub fn reallocating<R: Reporter>(old: usize, old_size: usize) -> Resizing {
    let old = forget::<R>(old).inspect(|&old| R::report(Sample::ReallocStart { old }));
    Resizing { old, old_size }
}

/// After it, with a null pointer if it failed.
#[inline(never)]
pub fn reallocated<R: Reporter>(Resizing { old, old_size }: Resizing, pointer: usize, size: usize) {
    let Some((interval, is_picked)) = countdown::spend(R::thread(), size) else { return };
    if pointer == 0 {
        if old.and_then(|old| remember::<R>(old.get() as usize, true)).is_some() {
            R::report(Sample::ReallocFailed);
        }
        return;
    }
    let (pointer, has_start) = (remember::<R>(pointer, is_picked), old.is_some());
    if pointer.is_some() || has_start {
        let (size, old_size) = (size as u64, old_size as u64);
        R::report(Sample::Realloc { pointer, size, old_size, interval, has_start });
    }
}
