//! The writing end of the builtin recorder's ring.

use std::ffi::CStr;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU8};

use super::sys;
use super::wire::{Control, MAGIC, Ring, SLOTS, kind};

/// Slots kept free for a signal handler that interrupts a writer between its claim and its
/// commit. The collector cannot pass that slot, so the handler cannot wait for it.
const RESERVE: u64 = 8192;

static RING: AtomicPtr<Ring> = AtomicPtr::new(null_mut());
/// The ring's path, which exists for as long as the collector lives. The last byte stays 0.
static PATH: [AtomicU8; 64] = [const { AtomicU8::new(0) }; 64];

#[inline(always)]
pub fn current() -> Option<&'static Ring> {
    // SAFETY: the pointer is null or points to a ring that is never unmapped.
    unsafe { RING.load(Relaxed).as_ref() }
}

/// Maps the ring at `path`. No descriptor stays open, so the program cannot close it.
pub fn attach(path: &CStr) -> Option<()> {
    (path.count_bytes() < PATH.len()).then_some(())?;
    let (at, length) = sys::File::open(path, true)?.map_shared()?;
    let words = at.cast::<u64>();
    // SAFETY: a mapping is at least one page, and every version of the ring starts with these words.
    unsafe {
        if words.read() != MAGIC || length < size_of::<Ring>() {
            if words.read().to_le_bytes().starts_with(b"aflame") {
                words.add(1).write(MAGIC);
            }
            return None;
        }
    }
    for (stored, &byte) in PATH.iter().zip(path.to_bytes()) {
        stored.store(byte, Relaxed);
    }
    RING.store(at.as_ptr().cast(), Release);
    Some(())
}

#[inline(always)]
pub fn write(ring: &Ring, tid: u32, kind: u8, words: [u64; 3]) {
    if !try_write(ring, tid, ring.head.0.load(Relaxed), SLOTS - RESERVE, kind, words) {
        let [first, second, third] = words;
        write_later(first, second, third, kind, tid, ring);
    }
}

/// Fails if the slot is taken, or lies `room` or more beyond the tail.
#[inline(always)]
fn try_write(ring: &Ring, tid: u32, position: u64, room: u64, kind: u8, words: [u64; 3]) -> bool {
    let (slot, claim) = (ring.slot(position), Control::claim(position, tid));
    let before = slot.control();
    // Reading the tail second proves that `before` is no lap newer than `position`.
    if before.is_for(position)
        || position.wrapping_sub(ring.tail.0.load(Acquire)) >= room
        || slot.control.compare_exchange(before.0, claim.0, Acquire, Relaxed).is_err()
    {
        return false;
    }
    ring.head.0.store(position + 1, Relaxed);
    slot.words[0].store(words[0], Relaxed);
    slot.words[1].store(words[1], Relaxed);
    slot.words[2].store(words[2], Relaxed);
    slot.control.store(claim.0 | u64::from(kind), Release);

    // The collector's core last held the lines ahead. Claiming one is slow unless it is fetched early.
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch has no effect but on timing, even past the ring's end.
    unsafe {
        std::arch::asm!(
            "prefetchw [{slot} + {ahead}]",
            slot = in(reg) slot,
            ahead = const 16 * size_of::<super::wire::Slot>(),
            options(nostack, preserves_flags, readonly)
        );
    }
    true
}

/// Writes to the first free slot, and waits for one if it must. The words come apart, so that they
/// are passed in registers.
#[cold]
#[inline(never)]
fn write_later(first: u64, second: u64, third: u64, kind: u8, tid: u32, ring: &Ring) {
    let (mut position, mut room) = (ring.head.0.load(Relaxed), SLOTS - RESERVE);
    loop {
        let tail = ring.tail.0.load(Acquire);
        position = position.max(tail);
        if ring.slot(position).control().is_for(position) {
            position += 1;
        } else if position - tail < room {
            if try_write(ring, tid, position, room, kind, [first, second, third]) {
                return;
            }
        } else if !is_held_up_by(ring, tail, tid) {
            if !wait(ring) {
                return;
            }
        } else if room < SLOTS {
            room = SLOTS;
        } else {
            ring.lost.fetch_add(1, Relaxed);
            return;
        }
    }
}

fn is_held_up_by(ring: &Ring, tail: u64, tid: u32) -> bool {
    let oldest = ring.slot(tail).control();
    oldest.is_for(tail) && oldest.kind() == kind::CLAIMED && oldest.tid() == tid
}

/// Gives the collector time. If it is gone, this returns false and recording stops for good.
#[cold]
fn wait(ring: &Ring) -> bool {
    let is_gone = sys::undisturbed(|| {
        sys::sleep_microseconds(50);
        let path = PATH.each_ref().map(|byte| byte.load(Relaxed));
        ring.closed.load(Relaxed) != 0 || CStr::from_bytes_until_nul(&path).is_ok_and(sys::is_missing)
    });
    if is_gone {
        ring.closed.store(1, Relaxed);
        RING.store(null_mut(), Relaxed);
    }
    !is_gone
}
