//! The stack that was walked last, with what it takes to prove that its outer part still stands.
//!
//! A frame's caller follows from the frame's registers and a few words of stack. The trail keeps
//! those words as checks. When a walk reaches a frame with the same registers as a remembered one,
//! and every check outside it still holds, a full walk would find exactly the remembered frames.

use super::Registers;
use super::checks::Check;
use super::rules::Stride;
use crate::trace::wire::{MAX_FRAMES, mix};

/// Frames that lie a multiple of 64 KiB apart share a mark. The walk then joins further out.
const MARKS: usize = 4096;
/// A frame adds at most two.
pub const MAX_CHECKS: usize = 2 * MAX_FRAMES;

#[derive(Clone, Copy)]
struct Remembered {
    sp: u64,
    /// 0 unless the walk outwards from here depends on it.
    bp: u64,
    /// The id of the stack that ends in this frame.
    id: u64,
    /// Like the id, but of the frames' stack pointers.
    layout: u64,
    /// The checks up to here prove all of this frame's callers.
    checks_end: usize,
}

/// What makes a stack the one that it is, given its innermost `rsp` and `rip`.
#[derive(Clone, Copy)]
pub struct Proof<'a> {
    pub checks: &'a [Check],
    /// 0 if the stack does not depend on it.
    pub bp: u64,
    /// A hash of all that. Stacks of one id differ in it when their frames lie elsewhere.
    pub fingerprint: u64,
}

/// A frame that a walk has passed, and how.
#[derive(Clone, Copy)]
pub struct Walked {
    pub registers: Registers,
    pub stride: Stride,
}

/// All zeros is empty.
pub struct Trail {
    /// How many of `frames` are remembered.
    depth: usize,
    /// By stack pointer: the index of the frame that was last seen there.
    marks: [u16; MARKS],
    /// Outermost first, like `addresses` and `checks`.
    frames: [Remembered; MAX_FRAMES],
    addresses: [u64; MAX_FRAMES],
    checks: [Check; MAX_CHECKS + 1],
}

#[inline(always)]
fn mark_of(sp: u64) -> usize {
    (sp >> 4) as usize % MARKS
}

impl Trail {
    /// Forgets the stack, and lends out the room for its addresses.
    pub fn forget(&mut self) -> &mut [u64; MAX_FRAMES] {
        self.depth = 0;
        &mut self.addresses
    }

    #[inline(always)]
    pub fn addresses(&self, depth: usize) -> &[u64] {
        self.addresses.get(..depth).unwrap_or_default()
    }

    /// If a frame with these registers is remembered, the depth up to it and its checks.
    #[inline(always)]
    pub fn meet(&self, now: Registers) -> Option<(usize, &[Check])> {
        let index = usize::from(self.marks[mark_of(now.sp)]) % MAX_FRAMES;
        let then = &self.frames[index];
        let is_met = then.sp == now.sp
            && self.addresses[index] == now.ip
            && index < self.depth
            && (then.bp == now.bp) | (then.bp == 0);
        is_met.then(|| (index + 1, &self.checks[..then.checks_end % MAX_CHECKS]))
    }

    #[inline(always)]
    pub fn proof(&self) -> Option<Proof<'_>> {
        let &Remembered { bp, id, layout, checks_end, .. } = self.frames.get(self.depth.checked_sub(1)?)?;
        Some(Proof { checks: self.checks.get(..checks_end)?, bp, fingerprint: mix(id, layout) })
    }

    /// Starts over from the outermost frame.
    pub fn restart(&mut self, Registers { ip, sp, .. }: Registers, seed: u64) {
        self.frames[0] = Remembered { sp, bp: 0, id: mix(seed, ip), layout: mix(0, sp), checks_end: 0 };
        (self.addresses[0], self.marks[mark_of(sp)], self.depth) = (ip, 0, 1);
    }

    /// Puts `walked`, which is innermost first, on top of the `kept` outer frames, and returns the
    /// stack's id. At least one is kept, and there is room for all.
    #[inline(never)]
    pub fn extend(&mut self, kept: usize, walked: &[Walked]) -> u64 {
        let mut index = kept.wrapping_sub(1) % MAX_FRAMES;
        let (mut frame, mut address) = (self.frames[index], self.addresses[index]);
        for &Walked { registers: Registers { ip, sp, bp }, stride } in walked.iter().rev() {
            // The remainders change nothing, but they spare the tests of bounds.
            index = (index + 1) % MAX_FRAMES;
            let first_check = frame.checks_end % MAX_CHECKS;
            self.checks[first_check] = Check { address: frame.sp.wrapping_sub(8), value: address };
            frame.checks_end += 1;
            if (frame.bp != 0) & stride.saves_bp() {
                let address = stride.saved_bp_address(frame.sp);
                self.checks[first_check + 1] = Check { address, value: std::mem::take(&mut frame.bp) };
                frame.checks_end += 1;
            }
            if stride.is_from_bp() {
                frame.bp = bp;
            }
            (frame.sp, frame.id, frame.layout, address) = (sp, mix(frame.id, ip), mix(frame.layout, sp), ip);
            (self.frames[index], self.addresses[index], self.marks[mark_of(sp)]) = (frame, ip, index as u16);
        }
        self.depth = index + 1;
        frame.id
    }
}
