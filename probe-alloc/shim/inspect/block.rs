//! A block under `--inspect`: where it comes from, its label, and its pattern.
//!
//! ```text
//!   from libc:  | the program's bytes | slack | source | label |
//! ```
//!
//! The label holds the block's size. It also keeps the program's bytes out of the header of libc's next
//! chunk: libc's lists point at those headers, and would otherwise seem to keep the block alive.

use std::ptr::null_mut;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::sync::atomic::{AtomicPtr, AtomicUsize};

use super::pins;
use super::slots::{self, Tail};
use crate::heap::USUAL_ALIGNMENT;
use crate::next::{Allocator, Pointer};
use crate::pages::page_bytes;
use crate::recorder::os::sys::{Access, File};
use crate::recorder::wire::pattern::{MIN_PAGED_BYTES, PATTERN, PERIOD, Page, Unused};
use crate::recorder::wire::written::{MAX_TYPED_BYTES, Written};

const TAIL_BYTES: usize = size_of::<Tail>();
/// A pointer just past a block's end holds that block, so the next chunk's header must start later still.
const EXTRA_BYTES: usize = TAIL_BYTES + 1;
/// A larger block is zeroed instead, as a pattern would take memory that the program only reserves.
const MAX_FILLED_BYTES: usize = 64 << 20;

/// Small freed blocks wait here, so that a stale pointer to one seldom leads to a live block.
static RETIRED: [AtomicPtr<u8>; 1 << 13] = [const { AtomicPtr::new(null_mut()) }; 1 << 13];
static RETIREMENTS: AtomicUsize = AtomicUsize::new(0);
const MAX_RETIRED_BYTES: usize = 1024;

pub struct Libc {
    pub allocator: Allocator,
    pub usable_size: unsafe extern "C" fn(Pointer) -> usize,
}

#[derive(Clone, Copy)]
pub struct Block {
    pub pointer: *mut u8,
    pub size: usize,
    pub is_zeroed: bool,
}

/// A label is this mark, a bit for `is_zeroed`, and the size.
const MARK: u64 = 0xa5f1 << 48;
const ZEROED: u64 = 1 << 47;

impl Block {
    /// Allocates a block, in a slot if that is asked for and one is free. `None` if there is no memory.
    pub fn new(libc: &Libc, size: usize, alignment: usize, is_zeroed: bool, in_slot: bool) -> Option<Self> {
        let (is_zeroed, real) = (is_zeroed || size > MAX_FILLED_BYTES, &libc.allocator);
        let mapped = in_slot.then(|| slots::map(size, alignment, is_zeroed)).flatten();
        let with_label = size.saturating_add(EXTRA_BYTES);
        // SAFETY: these calls take any numbers, and give that many writable bytes or none.
        unsafe {
            let (pointer, has_zeros) = match mapped {
                Some(pointer) => (pointer, true),
                None if alignment > USUAL_ALIGNMENT => ((real.memalign)(alignment, with_label).cast(), false),
                None if is_zeroed => ((real.calloc)(1, with_label).cast(), true),
                None => ((real.malloc)(with_label).cast(), false),
            };
            let block = Self { pointer, size, is_zeroed: is_zeroed && has_zeros };
            (!pointer.is_null()).then(|| block.prepare(libc, if block.is_zeroed { size } else { 0 }))
        }
    }

    /// Writes the label, and the pattern from byte `from` on.
    ///
    /// # Safety
    /// The block must be live, with `size` bytes and room for a label.
    unsafe fn prepare(self, libc: &Libc, mut from: usize) -> Self {
        // SAFETY: the block has `size` bytes, and the place of its label is the shim's.
        unsafe {
            self.set_label(libc, MARK | if self.is_zeroed { ZEROED } else { 0 } | self.size as u64);
            while from < self.size {
                let piece = &PATTERN[from % PERIOD..];
                let length = piece.len().min(self.size - from);
                if length == PERIOD {
                    self.pointer.add(from).cast::<[u8; PERIOD]>().write(PATTERN);
                } else {
                    self.pointer.add(from).copy_from_nonoverlapping(piece.as_ptr(), length);
                }
                from += length;
            }
        }
        self
    }

    /// # Safety
    /// The block must be live: in a slot, or from libc with room for a tail.
    pub unsafe fn tail<'a>(self, libc: &Libc) -> &'a Tail {
        // SAFETY: the block was asked for with room for a tail, and libc's usable sizes are multiples of 8.
        slots::tail_of(self.pointer).unwrap_or_else(|| unsafe {
            &*self.pointer.add((libc.usable_size)(self.pointer.cast()) - TAIL_BYTES).cast()
        })
    }

    /// # Safety
    /// The block must be live: in a slot, or from libc with room for a tail.
    unsafe fn set_label(self, libc: &Libc, label: u64) {
        // SAFETY: the block is live, and has a tail.
        let tail = unsafe { self.tail(libc) };
        tail.source.store(0, Relaxed);
        tail.label.store(label, Relaxed);
    }

    /// Reads a block's label. `None` if it has none: the program has written past its end, or freed it
    /// already.
    ///
    /// # Safety
    /// `pointer` is not null, and came from `malloc` or one of its relatives.
    pub unsafe fn at(libc: &Libc, pointer: *mut u8) -> Option<Self> {
        let (tail, room) = match slots::tail_of(pointer) {
            Some(tail) => (tail, usize::MAX),
            // SAFETY: the block came from libc, so it has as many readable bytes as `usable_size` says, which is
            // a multiple of 8.
            None => unsafe {
                let room = (libc.usable_size)(pointer.cast()).checked_sub(TAIL_BYTES)?;
                (&*pointer.add(room).cast::<Tail>(), room)
            },
        };
        Self::from_label(pointer, tail, room)
    }

    /// The block that `tail` describes. `None` unless it has a label, with a size of at most `room`.
    pub fn from_label(pointer: *mut u8, tail: &Tail, room: usize) -> Option<Self> {
        let label = tail.label.load(Relaxed);
        let size = ((label ^ MARK) & !ZEROED) as usize;
        (size <= room.min(ZEROED as usize)).then_some(Self { pointer, size, is_zeroed: label & ZEROED != 0 })
    }

    fn is_in_slot(self) -> bool {
        slots::tail_of(self.pointer).is_some()
    }

    /// Whether the block is so large and zeroed that reading it would make pages resident.
    pub fn is_paged(self) -> bool {
        self.is_zeroed && self.size >= MIN_PAGED_BYTES
    }

    /// # Safety
    /// The block is live.
    pub unsafe fn written(self) -> Option<Written> {
        // After the scan at the peak, the collector wants to know whether the block has changed since.
        let is_compared = super::pauses::is_past_peak() && self.size as u64 <= MAX_TYPED_BYTES;
        // SAFETY: the block is live with `size` bytes.
        (is_compared || !self.is_paged())
            .then(|| Written::of(unsafe { std::slice::from_raw_parts(self.pointer, self.size) }))
    }

    /// Reallocates the block. `None` if there is no memory, and the block is then as it was.
    ///
    /// # Safety
    /// The block is live, and is not used again unless this fails.
    pub unsafe fn resize(self, libc: &Libc, size: usize, in_slot: bool) -> Option<Self> {
        let (kept, is_filled) = (self.size.min(size), size <= MAX_FILLED_BYTES);
        // SAFETY: the old block is live and is given up here, and both blocks have at least `kept` bytes.
        unsafe {
            let pointer = match (self.is_in_slot(), in_slot) {
                (true, true) if slots::resize(self.pointer, self.size, size) => self.pointer,
                (false, false) => {
                    (libc.allocator.realloc)(self.pointer.cast(), size.saturating_add(EXTRA_BYTES)).cast()
                }
                _ => {
                    // It is asked for zeroed, so that `new` writes no pattern, which `prepare` does below.
                    let new = Self::new(libc, size, USUAL_ALIGNMENT, true, in_slot)?;
                    new.pointer.copy_from_nonoverlapping(self.pointer, kept);
                    self.free(libc);
                    new.pointer
                }
            };
            let block = Self { pointer, size, is_zeroed: self.is_zeroed || !is_filled };
            (!pointer.is_null()).then(|| block.prepare(libc, if is_filled { kept } else { size }))
        }
    }

    /// # Safety
    /// The block is live, and is not used again.
    pub unsafe fn free(self, libc: &Libc) {
        // SAFETY: the block is live and is given up here. One that is swapped out of `RETIRED` has no other
        // owner.
        unsafe {
            if self.is_in_slot() {
                return slots::unmap(self.pointer, self.size);
            }
            self.set_label(libc, 0);
            let mut pointer = self.pointer;
            if self.size <= MAX_RETIRED_BYTES {
                if pins::take(pointer) {
                    return;
                }
                pointer = RETIRED[RETIREMENTS.fetch_add(1, Relaxed) % RETIRED.len()].swap(pointer, AcqRel);
            }
            (libc.allocator.free)(pointer.cast());
        }
    }

    /// # Safety
    /// The block is live, and no other thread writes to it.
    pub unsafe fn count_unused(self) -> u64 {
        // SAFETY: the block is live with `size` bytes, and no other thread writes to it.
        let bytes = unsafe { std::slice::from_raw_parts(self.pointer, self.size) };
        let mut unused = Unused::new(self.is_zeroed);
        let is_paged = self.is_paged() && self.is_in_slot();
        match is_paged.then(|| File::open(c"/proc/self/pagemap", Access::Read)).flatten() {
            Some(pagemap) => {
                let page_bytes = page_bytes();
                for page in bytes.chunks(page_bytes) {
                    let word = pagemap.word_at(page.as_ptr() as usize / page_bytes * 8);
                    unused.add_page(word.map_or(Page::Shared, Page::decode), page.len(), || page);
                }
            }
            None => unused.add(bytes),
        }
        unused.finish()
    }
}
