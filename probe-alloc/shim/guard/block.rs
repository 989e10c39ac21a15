//! One block, its word in the table, and the checks of its bytes.
//!
//! ```text
//!   | padding | red zone | block, filled once it is freed | red zone |
//!   '------ front -------^ pointer
//! ```

use std::num::NonZeroU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};

use super::history;
use super::report::{address, send};
use super::table::{self, GRAIN};
use crate::recorder::arch;
use crate::recorder::wire::guard::{Damage, GuardReport, Layout, ZONE_BYTES};

/// The fillings of zones and of freed blocks. Neither is valid in UTF-8, and eight of either make no address.
const ZONE_BYTE: u8 = 0xfb;
const FREED_BYTE: u8 = 0xfd;

const SIZE_BITS: u32 = 42;
pub const MAX_SIZE: usize = (1 << SIZE_BITS) - 1;
/// How far before a block the start of its neighbour is looked for.
const NEIGHBOUR_BYTES: usize = 1 << 17;

/// How far a block that has been resized to `size` can be resized in place. That is at most an eighth more, and no more
/// at all for a small block. A buffer that grows in small steps would otherwise be copied at each of them.
pub fn room_for(size: usize) -> usize {
    const LEAST_SIZE: usize = 4096;
    if size > LEAST_SIZE { size.next_multiple_of(1 << (size.ilog2() - 3)) } else { size }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    Live = 1,
    /// Some thread is freeing it.
    Freeing = 2,
    Freed = 3,
}

#[derive(Clone, Copy)]
pub struct Block {
    pub pointer: usize,
    pub size: usize,
    /// The distance from the start of libc's block to `pointer`. It is a power of two.
    pub front: usize,
    pub state: State,
    /// The alignment, if Rust's global allocator has asked for it.
    pub align: Option<NonZeroU64>,
    pub is_protected: bool,
    /// Its memory has [`room_for`] its size, so that it can be resized a little without moving.
    pub has_room: bool,
}

impl Block {
    /// ```text
    ///    62   61            56    55       54   53 52        47 46           42 41   0
    ///  | room | 1 + log2 align | protected | state | log2 front | pointer % 32 | size |
    /// ```
    #[inline(always)]
    fn to_word(self) -> u64 {
        let rest = (self.pointer % GRAIN) as u64
            | u64::from(self.front.trailing_zeros()) << 5
            | (self.state as u64) << 11
            | u64::from(self.is_protected) << 13
            | self.align.map_or(0, |align| 1 + u64::from(align.trailing_zeros())) << 14
            | u64::from(self.has_room) << 20;
        self.size as u64 | rest << SIZE_BITS
    }

    /// Unpacks a word of the table. `address` is any address in the 32 bytes that the word covers.
    #[inline(always)]
    pub fn from_word(address: usize, word: u64) -> Option<Self> {
        let rest = (word >> SIZE_BITS) as usize;
        Some(Self {
            pointer: address / GRAIN * GRAIN + rest % GRAIN,
            size: word as usize & MAX_SIZE,
            front: 1 << (rest >> 5 & 63),
            state: match rest >> 11 & 3 {
                0 => return None,
                1 => State::Live,
                2 => State::Freeing,
                _ => State::Freed,
            },
            is_protected: rest >> 13 & 1 != 0,
            has_room: rest >> 20 & 1 != 0,
            align: NonZeroU64::new(1 << (rest >> 14 & 63) >> 1),
        })
    }

    #[inline(always)]
    fn near(address: usize) -> Option<Self> {
        Self::from_word(address, table::find(address)?.load(Acquire))
    }

    #[inline(always)]
    pub fn at(pointer: usize) -> Option<Self> {
        Self::near(pointer).filter(|block| block.pointer == pointer)
    }

    /// Starts to fetch the word and the first bytes of a block. Any address will do.
    #[inline(always)]
    pub fn prefetch(pointer: usize) {
        table::find(pointer).into_iter().for_each(|word| arch::prefetch_to_write(word));
        (0..3).for_each(|line| arch::prefetch((pointer.wrapping_sub(48) + 64 * line) as *const u8));
    }

    #[inline(always)]
    pub fn live_at(pointer: usize) -> Option<Self> {
        Self::at(pointer).filter(|block| block.state == State::Live)
    }

    #[inline(always)]
    pub fn layout(self) -> Option<Layout> {
        self.align.map(|align| Layout { size: self.size as u64, align })
    }

    #[inline(always)]
    pub fn as_made(self) -> GuardReport {
        let Self { pointer, size, align, .. } = self;
        GuardReport::Made { pointer: address(pointer), size: size as u64, align, has_zones: true }
    }

    /// Sends the block's allocation and free, if they were held back. Call it before reporting an error in
    /// it.
    #[cold]
    pub fn report_deferred(self) {
        if history::is_deferred() {
            send(self.as_made());
            if self.state == State::Freed {
                history::report_free(self.pointer, self.layout());
            }
        }
    }

    /// Swaps the block's word for that of `new`. Returns `None` if another thread has changed it first.
    #[inline(always)]
    pub fn replace_with(self, new: Self) -> Option<Self> {
        let word = table::find(self.pointer)?;
        word.compare_exchange(self.to_word(), new.to_word(), AcqRel, Acquire).ok().map(|_| new)
    }

    /// Writes the block's word, or returns `None` if there is no memory. No other thread may be using the
    /// block.
    #[inline(always)]
    pub fn list(self) -> Option<()> {
        table::make_room(self.pointer).map(|word| word.store(self.to_word(), Release))
    }

    /// # Safety
    /// The `ZONE_BYTES` before and after the block must be writable, and not be the program's.
    #[inline(always)]
    pub unsafe fn write_zones(self) {
        for start in [self.pointer - ZONE_BYTES, self.pointer + self.size] {
            // SAFETY: both zones are writable, and belong to the shim.
            unsafe { (start as *mut u8).write_bytes(ZONE_BYTE, ZONE_BYTES) };
        }
    }

    /// # Safety
    /// The block must be writable, and the program must have freed it.
    #[inline(always)]
    pub unsafe fn fill(self) {
        // SAFETY: the block has `size` writable bytes, which the program no longer uses.
        unsafe { (self.pointer as *mut u8).write_bytes(FREED_BYTE, self.size) };
    }

    /// # Safety
    /// The range must lie in the block or its zones, whose memory must not be released during `'a`.
    #[inline(always)]
    unsafe fn bytes<'a>(self, offset: isize, length: usize) -> &'a [u8] {
        // SAFETY: the range stays mapped. Only a faulty program writes to it meanwhile, which is what is
        // looked for.
        unsafe { std::slice::from_raw_parts((self.pointer as *const u8).offset(offset), length) }
    }

    /// The offsets of the first and last of `length` bytes at `offset` that are not `byte`.
    ///
    /// # Safety
    /// The range must lie in the block or its zones, whose memory must not be released meanwhile.
    unsafe fn changes(self, offset: isize, length: usize, byte: u8) -> Option<(i64, i64)> {
        // SAFETY: `bytes` has the same requirement of the range as this function.
        let bytes = unsafe { self.bytes(offset, length) };
        let at = |index: Option<usize>| Some(offset as i64 + index? as i64);
        at(bytes.iter().position(|&it| it != byte)).zip(at(bytes.iter().rposition(|&it| it != byte)))
    }

    /// Whether the damage to the block's front zone is an overrun of the block before it.
    ///
    /// # Safety
    /// The block's memory must not be released meanwhile.
    #[cold]
    unsafe fn is_hit_by_neighbour(self) -> bool {
        let addresses =
            (1..NEIGHBOUR_BYTES / GRAIN).map_while(|grains| self.pointer.checked_sub(grains * GRAIN));
        let is_adjacent =
            |it: &Self| self.pointer.wrapping_sub(it.pointer + it.size) < self.front + 3 * ZONE_BYTES;
        let neighbour =
            addresses.filter_map(Self::near).next().filter(|it| !it.is_protected && is_adjacent(it));
        let Some(neighbour) = neighbour else { return false };
        let last = (neighbour.size + ZONE_BYTES - 1) as isize;
        // SAFETY: that byte is in the same mapping as this block, a few bytes before it.
        unsafe { neighbour.changes(last, 1, ZONE_BYTE) }.is_some()
    }

    /// Reports any damage, and returns whether there is some.
    ///
    /// # Safety
    /// The block's memory is not released meanwhile.
    #[inline(always)]
    pub unsafe fn check(self) -> bool {
        const ZONE: [u8; ZONE_BYTES] = [ZONE_BYTE; ZONE_BYTES];
        // Bytes that each equal the next are all the same, and libc compares quickly.
        let is_filled = |bytes: &[u8]| {
            bytes.split_first().is_none_or(|(&first, rest)| first == FREED_BYTE && bytes.starts_with(rest))
        };
        // SAFETY: these ranges are the block and its two zones, whose memory is not released meanwhile.
        unsafe {
            let is_intact = self.bytes(-(ZONE_BYTES as isize), ZONE_BYTES) == ZONE
                && self.bytes(self.size as isize, ZONE_BYTES) == ZONE
                && (self.state != State::Freed || is_filled(self.bytes(0, self.size)));
            !is_intact && self.report_damage()
        }
    }

    /// # Safety
    /// The block's memory must not be released meanwhile.
    #[cold]
    #[inline(never)]
    unsafe fn report_damage(self) -> bool {
        const OUTERMOST: i64 = -(ZONE_BYTES as i64);
        let report = |damage, (first, last)| {
            send(GuardReport::Damaged { pointer: address(self.pointer), damage, first, last })
        };
        // SAFETY: these ranges are the block and its two zones, whose memory is not released meanwhile.
        unsafe {
            let before = self.changes(OUTERMOST as isize, ZONE_BYTES, ZONE_BYTE);
            let after = self.changes(self.size as isize, ZONE_BYTES, ZONE_BYTE);
            let within =
                (self.state == State::Freed).then(|| self.changes(0, self.size, FREED_BYTE)).flatten();
            if before.or(after).or(within).is_none() {
                return false;
            } else if before.is_some_and(|(first, _)| first == OUTERMOST) && self.is_hit_by_neighbour() {
                return true;
            }
            self.report_deferred();
            before.inspect(|&bytes| report(Damage::Underrun, bytes));
            after.inspect(|&bytes| report(Damage::Overrun, bytes));
            within.inspect(|&bytes| report(Damage::AfterFree, bytes));
            true
        }
    }
}
