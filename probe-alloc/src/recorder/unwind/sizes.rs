//! Recognises a stack that was seen before by hopping from one return address to the next.
//!
//! A hop takes the frame's size from a table that is indexed by the address's low bits and has no keys,
//! so it is two loads and tests nothing. For an unknown address it may land anywhere, which gives a
//! hash that no stack has. A stack is entered only if the table has the true size of each of its frames,
//! and a size never changes. So a run of hops that meets the same addresses has passed the same frames.
//!
//! Hopping ends at the goal: a frame that all recent stacks have passed through.

use super::last_walk::Frame;
use super::rules::Rule;
use crate::recorder::arch::{Registers, read_low_bits, read_word};
use crate::recorder::table::Table;
use crate::recorder::wire::entry::StackIndex;

const WORD: u64 = 8;
const SHARED_FRAMES: usize = 8;
const STARTS: usize = 16;

#[derive(Clone, Copy)]
struct KnownStack {
    stack: StackIndex,
    /// How far below the goal the goal's frame pointer is saved, or 0 if it is still in the register.
    fp_depth: u32,
}

/// The sizes of the innermost frames that all stacks from one entry point share, followed by zeros. Those are
/// the allocator's frames, and std's too in a debug build. As their sizes need no lookup, the hops over them
/// can run in parallel. The list only gets shorter, so it stays true of each stack that was entered.
#[derive(Clone, Copy, Default)]
struct SharedStart {
    sizes: [u16; SHARED_FRAMES],
    has_stack: bool,
}

impl SharedStart {
    fn narrow_to(&mut self, sizes: [u16; SHARED_FRAMES]) {
        if !std::mem::replace(&mut self.has_stack, true) {
            self.sizes = sizes;
        }
        let pairs = self.sizes.iter_mut().zip(sizes);
        pairs.skip_while(|(shared, size)| **shared == *size).for_each(|(shared, _)| *shared = 0);
    }
}

/// An index that differs between most of the allocator's entry points.
#[inline(always)]
fn start_of(now: Registers) -> usize {
    (now.ip >> 4) as usize % STARTS
}

#[inline(always)]
fn with_address(hash: u64, ip: u64) -> u64 {
    (hash ^ ip).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29)
}

/// All zeros is empty.
#[repr(C)]
pub struct FrameSizes {
    stacks: Table<KnownStack>,
    is_used: bool,
    /// What the entered stacks share, indexed by [`start_of`].
    starts: [SharedStart; STARTS],
    /// Each frame's size in bytes, or 0 if it is unknown, by the low 16 bits of its return address.
    by_low_bits: [u16; 1 << 16],
}

impl FrameSizes {
    /// Hops up to the goal, and returns the hash of the addresses on the way. `None` if the hops miss the
    /// goal.
    ///
    /// # Safety
    /// Everything from `now.sp` to `goal.sp` is readable.
    #[inline(always)]
    unsafe fn hop(&self, now: Registers, goal: Frame) -> Option<u64> {
        let (mut ip, mut hash, last) = (now.ip, goal.id, goal.sp.checked_sub(WORD)?);
        let mut slot = now.sp.checked_sub(WORD)?;
        for &size in &self.starts[start_of(now)].sizes {
            let next = slot + u64::from(size);
            if size == 0 || next >= last {
                break;
            }
            // SAFETY: `next` is below the goal, and not below `now.sp`, since a size is at least a word.
            (hash, ip, slot) = (with_address(hash, ip), unsafe { read_word(next) }, next);
        }
        let mut low_bits = usize::from(ip as u16);
        loop {
            // SAFETY: `low_bits` has 16 bits, and the table has an entry for each such value.
            let size = u64::from(unsafe { *self.by_low_bits.get_unchecked(low_bits) });
            let next = slot + size;
            hash = with_address(hash, ip);
            if size == 0 || next >= last {
                // SAFETY: `last` is below the goal, and is read only if it equals `next`, which is not below
                // `now.sp`.
                return (size != 0 && next == last && unsafe { read_word(last) } == goal.ip).then_some(hash);
            }
            // SAFETY: both read at `next`, which lies between `now.sp` and the goal.
            (low_bits, ip) = unsafe { (read_low_bits(slot, size), read_word(next)) };
            slot = next;
        }
    }

    /// The running stack, if it has been entered. The answer is right only if the goal's checks hold.
    ///
    /// # Safety
    /// Everything from `now.sp` to `goal.sp` must be readable.
    #[inline(always)]
    pub unsafe fn recognise(&self, now: Registers, goal: Frame) -> Option<StackIndex> {
        // SAFETY: everything from `now.sp` to `goal.sp` is readable.
        let hash = unsafe { self.hop(now, goal) }?;
        let KnownStack { stack, fp_depth } = self.stacks.get(hash)?;
        let Some(goal_fp) = goal.fp else { return Some(stack) };
        (u64::from(fp_depth) <= goal.sp - now.sp).then_some(())?;
        // SAFETY: the test above puts the word between `now.sp` and `goal.sp`.
        let fp = if fp_depth == 0 { now.fp } else { unsafe { read_word(goal.sp - u64::from(fp_depth)) } };
        (fp == goal_fp.get()).then_some(stack)
    }

    /// Enters the running stack, if all its frames below the goal are of a fixed size.
    ///
    /// # Safety
    /// Everything from `now.sp` to `goal.sp` must be readable.
    pub unsafe fn learn(
        &mut self,
        now: Registers,
        goal: Frame,
        rules: &Table<Rule>,
        stack: StackIndex,
    ) -> Option<()> {
        let (mut frame, mut fp_depth) = (now, 0);
        let mut innermost = [0; SHARED_FRAMES];
        let mut unfilled = innermost.iter_mut();
        self.is_used = true;
        while frame.sp < goal.sp {
            let rule = rules.get(frame.ip)?;
            let (size, entered) = (rule.fixed_size()?, &mut self.by_low_bits[usize::from(frame.ip as u16)]);
            if *entered == 0 {
                *entered = size;
            }
            (*entered == size).then_some(())?;
            unfilled.next().into_iter().for_each(|place| *place = size);
            // SAFETY: `frame.sp` is not below `now.sp`, and everything from there to `goal.sp` is readable.
            frame = unsafe { rule.caller_below(frame, goal.sp) }?;
            if rule.saves_fp() {
                fp_depth = (goal.sp - rule.fp_slot(frame.sp)).try_into().ok()?;
            }
        }
        self.starts[start_of(now)].narrow_to(innermost);
        // SAFETY: everything from `now.sp` to `goal.sp` is readable.
        let hash = unsafe { self.hop(now, goal) }?;
        self.stacks.insert(hash, KnownStack { stack, fp_depth });
        Some(())
    }

    pub fn clear(&mut self) {
        self.stacks.clear();
        // Most threads never touch the table's pages.
        if std::mem::take(&mut self.is_used) {
            self.starts = Default::default();
            self.by_low_bits.fill(0);
        }
    }
}

#[test]
fn a_shared_start_ends_at_the_first_difference() {
    let mut start = SharedStart::default();
    start.narrow_to([16, 32, 48, 16, 64, 0, 0, 0]);
    assert_eq!(start.sizes, [16, 32, 48, 16, 64, 0, 0, 0]);
    for sizes in [[16, 32, 80, 16, 64, 16, 0, 0], [16, 32, 48, 16, 64, 0, 0, 0]] {
        start.narrow_to(sizes);
        assert_eq!(start.sizes, [16, 32, 0, 0, 0, 0, 0, 0]);
    }
}
