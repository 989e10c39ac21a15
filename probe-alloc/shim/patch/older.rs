//! Tells the collector the size of each block that may be from before the attach, as the program gives it up.
//! Without that, a full cache would seem to grow until it had replaced all its entries.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::calls::{Level, Patch};
use super::names::OldSize;
use crate::recorder::builtin;
use crate::recorder::wire::entry::Entry;
use crate::tls;

/// Addresses that have been freed during this recording. Any later block at one of them is a new one.
static FREED: [AtomicUsize; 1 << 16] = [const { AtomicUsize::new(0) }; _];

pub fn forget() {
    FREED.iter().filter(|address| address.load(Relaxed) != 0).for_each(|address| address.store(0, Relaxed));
}

fn place_of(address: usize) -> &'static AtomicUsize {
    &FREED[(address >> 4 ^ address >> 20) % FREED.len()]
}

/// Call it with the result of a reallocation, which may hold the bytes of an older block.
#[inline(always)]
pub fn reallocated(new: usize) {
    place_of(new).store(0, Relaxed);
}

/// Call it before a call frees the block at `old`, or resizes it to `new_size`. `told` is the call's second
/// argument. Returns the block's size, or 0 if that is unknown or not needed.
#[inline(always)]
pub fn releasing(patch: &Patch, old: usize, told: usize, new_size: usize) -> usize {
    let place = place_of(old);
    if place.load(Relaxed) == old && new_size == 0 {
        return 0;
    } else if new_size == 0 {
        place.store(old, Relaxed);
    }
    report(patch, old, told, new_size)
}

#[inline(never)]
fn report(patch: &Patch, old: usize, told: usize, new_size: usize) -> usize {
    let is_told = patch.level == Level::Rust || patch.entry.old_size == OldSize::SecondArgument;
    let size = match patch.file.measure {
        _ if is_told => told,
        Some(measure) if patch.entry.old_size == OldSize::Measurable => {
            let is_muted = tls::thread().is_muted.replace(true);
            // SAFETY: the function measures any live block of the allocator that is about to be given this one.
            let size = unsafe {
                std::mem::transmute::<usize, extern "C" fn(usize, usize) -> usize>(measure)(old, 0)
            };
            tls::thread().is_muted.set(is_muted);
            size
        }
        _ => 0,
    };
    let [pointer, size, new_size] = [old, size, new_size].map(|word| word as u64);
    builtin::write(tls::thread(), Entry::Releasing { pointer, size, new_size, is_rounded: !is_told });
    size as usize
}
