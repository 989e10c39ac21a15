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
struct Known {
    stack: StackIndex,
    /// How far below the goal its frame pointer is saved, or 0 if that is still in the register.
    fp_depth: u32,
}

/// The sizes that some stacks' innermost frames all share, followed by zeros. Those are the allocator's
/// frames, and std's too in a debug build. A hop over one of them need not wait for the one before.
/// The list only gets shorter, so it stays true of each stack that was entered.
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

/// Tells most of the allocator's entry points apart.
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
    stacks: Table<Known>,
    is_used: bool,
    /// Of all entered stacks, by [`start_of`].
    starts: [SharedStart; STARTS],
    /// In bytes, or 0.
    by_low_bits: [u16; 1 << 16],
}

impl FrameSizes {
    /// The hash of the addresses below the goal, if they lead to it.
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
            // SAFETY: a size is at least a word, so that is not below `now.sp`.
            (hash, ip, slot) = (with_address(hash, ip), unsafe { read_word(next) }, next);
        }
        let mut low_bits = usize::from(ip as u16);
        loop {
            // SAFETY: those are 16 bits.
            let size = u64::from(unsafe { *self.by_low_bits.get_unchecked(low_bits) });
            let next = slot + size;
            hash = with_address(hash, ip);
            if size == 0 || next >= last {
                // SAFETY: a size is at least a word, so that is not below `now.sp`.
                return (size != 0 && next == last && unsafe { read_word(last) } == goal.ip).then_some(hash);
            }
            // SAFETY: likewise.
            (low_bits, ip) = unsafe { (read_low_bits(slot, size), read_word(next)) };
            slot = next;
        }
    }

    /// The stack, which is right if the goal's checks hold.
    ///
    /// # Safety
    /// As for [`Self::hop`].
    #[inline(always)]
    pub unsafe fn recognise(&self, now: Registers, goal: Frame) -> Option<StackIndex> {
        // SAFETY: the caller's promise.
        let hash = unsafe { self.hop(now, goal) }?;
        let Known { stack, fp_depth } = self.stacks.get(hash)?;
        let Some(goal_fp) = goal.fp else { return Some(stack) };
        (u64::from(fp_depth) <= goal.sp - now.sp).then_some(())?;
        // SAFETY: that is between the two.
        let fp = if fp_depth == 0 { now.fp } else { unsafe { read_word(goal.sp - u64::from(fp_depth)) } };
        (fp == goal_fp.get()).then_some(stack)
    }

    /// Enters the running stack, if all its frames below the goal are of a fixed size.
    ///
    /// # Safety
    /// As for [`Self::hop`].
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
            // SAFETY: the caller's promise.
            frame = unsafe { rule.caller_below(frame, goal.sp) }?;
            if rule.saves_fp() {
                fp_depth = (goal.sp - rule.fp_slot(frame.sp)).try_into().ok()?;
            }
        }
        self.starts[start_of(now)].narrow_to(innermost);
        // SAFETY: the caller's promise.
        let hash = unsafe { self.hop(now, goal) }?;
        self.stacks.insert(hash, Known { stack, fp_depth });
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
