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
    let position = ring.head.0.load(Relaxed);
    if try_claim(ring, tid, position, SLOTS - RESERVE) {
        fill(ring, tid, position, kind, words);
    } else {
        let [first, second, third] = words;
        write_later(ring, tid, kind, first, second, third);
    }
}

/// The words come apart, so that they are passed in registers.
#[cold]
#[inline(never)]
fn write_later(ring: &Ring, tid: u32, kind: u8, first: u64, second: u64, third: u64) {
    if let Some(position) = claim(ring, tid, ring.head.0.load(Relaxed)) {
        fill(ring, tid, position, kind, [first, second, third]);
    }
}

#[inline(always)]
fn fill(ring: &Ring, tid: u32, position: u64, kind: u8, words: [u64; 3]) {
    ring.head.0.store(position + 1, Relaxed);
    let slot = ring.slot(position);
    slot.words[0].store(words[0], Relaxed);
    slot.words[1].store(words[1], Relaxed);
    slot.words[2].store(words[2], Relaxed);
    slot.control.store(Control::claim(position, tid).0 | u64::from(kind), Release);

    // The collector's core last held the lines ahead. Claiming one is slow unless it is fetched early.
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch has no effect but on timing.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) ring.slot(position + 16), options(nostack, preserves_flags, readonly));
    }
}

#[inline(always)]
fn try_claim(ring: &Ring, tid: u32, position: u64, room: u64) -> bool {
    let slot = ring.slot(position);
    let before = slot.control();
    // Reading the tail second proves that `before` is no lap newer than `position`.
    !before.is_for(position)
        && position.wrapping_sub(ring.tail.0.load(Acquire)) < room
        && slot.control.compare_exchange(before.0, Control::claim(position, tid).0, Acquire, Relaxed).is_ok()
}

/// Claims the first free slot from `position` on, and waits for one if it must.
fn claim(ring: &Ring, tid: u32, mut position: u64) -> Option<u64> {
    let mut room = SLOTS - RESERVE;
    loop {
        let tail = ring.tail.0.load(Acquire);
        position = position.max(tail);
        if ring.slot(position).control().is_for(position) {
            position += 1;
        } else if position - tail < room {
            if try_claim(ring, tid, position, room) {
                return Some(position);
            }
        } else if !is_held_up_by(ring, tail, tid) {
            wait(ring)?;
        } else if room < SLOTS {
            room = SLOTS;
        } else {
            ring.lost.fetch_add(1, Relaxed);
            return None;
        }
    }
}

fn is_held_up_by(ring: &Ring, tail: u64, tid: u32) -> bool {
    let oldest = ring.slot(tail).control();
    oldest.is_for(tail) && oldest.kind() == kind::CLAIMED && oldest.tid() == tid
}

/// Gives the collector time. If it is gone, recording stops for good.
#[cold]
fn wait(ring: &Ring) -> Option<()> {
    let is_gone = sys::undisturbed(|| {
        sys::sleep_microseconds(50);
        let path = PATH.each_ref().map(|byte| byte.load(Relaxed));
        ring.closed.load(Relaxed) != 0 || CStr::from_bytes_until_nul(&path).is_ok_and(sys::is_missing)
    });
    if is_gone {
        ring.closed.store(1, Relaxed);
        RING.store(null_mut(), Relaxed);
    }
    (!is_gone).then_some(())
}
