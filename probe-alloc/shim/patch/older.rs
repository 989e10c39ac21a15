//! Tells the collector the size of each block that may be from before the attach, as the program gives it up.
//! Without that, a full cache would seem to grow until it had replaced all its entries.

use super::calls::{Level, Patch};
use super::names::OldSize;
use crate::recorder::builtin;
use crate::recorder::wire::entry::Entry;
use crate::tls;

/// Call it before a call frees the block at `old`, or resizes it to `new_size`. `told` is the call's second
/// argument. Returns the block's size, or 0 if that is unknown.
#[inline(never)]
pub fn releasing(patch: &Patch, old: usize, told: usize, new_size: usize) -> usize {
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
