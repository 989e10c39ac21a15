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

#[derive(Clone, Copy)]
struct Known {
    stack: StackIndex,
    /// How far below the goal its frame pointer is saved, or 0 if that is still in the register.
    fp_depth: u32,
}

/// All zeros is empty.
#[repr(C)]
pub struct FrameSizes {
    stacks: Table<Known>,
    is_used: bool,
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
        let (mut slot, mut low_bits) = (now.sp.checked_sub(WORD)?, usize::from(now.ip as u16));
        loop {
            // SAFETY: those are 16 bits.
            let size = u64::from(unsafe { *self.by_low_bits.get_unchecked(low_bits) });
            let next = slot + size;
            hash = (hash ^ ip).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29);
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
        self.is_used = true;
        while frame.sp < goal.sp {
            let rule = rules.get(frame.ip)?;
            let (size, entered) = (rule.fixed_size()?, &mut self.by_low_bits[usize::from(frame.ip as u16)]);
            if *entered == 0 {
                *entered = size;
            }
            (*entered == size).then_some(())?;
            // SAFETY: the caller's promise.
            frame = unsafe { rule.caller_below(frame, goal.sp) }?;
            if rule.saves_fp() {
                fp_depth = (goal.sp - rule.fp_slot(frame.sp)).try_into().ok()?;
            }
        }
        // SAFETY: the caller's promise.
        let hash = unsafe { self.hop(now, goal) }?;
        self.stacks.insert(hash, Known { stack, fp_depth });
        Some(())
    }

    pub fn clear(&mut self) {
        self.stacks.clear();
        // Most threads never touch the table's pages.
        if std::mem::take(&mut self.is_used) {
            self.by_low_bits.fill(0);
        }
    }
}
