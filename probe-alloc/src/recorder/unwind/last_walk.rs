//! The stack that was walked last, with the checks that prove whether its outer frames are still there.
//!
//! A frame's caller follows from the frame's registers and one or two words of stack, which are kept
//! as checks. When a walk reaches a frame with the same registers as a remembered one, and every
//! check outside it still holds, a full walk would find exactly the remembered frames.

use std::num::NonZeroU64;

use super::rules::Rule;
use crate::recorder::arch::{Check, Registers, read_word};
use crate::recorder::wire::description::{MAX_FRAMES, mix};

/// Frames that lie a multiple of 64 KiB apart share a bucket. The walk then joins further out.
const BUCKETS: usize = 4096;
/// A frame adds at most two checks: its return address and its saved frame pointer.
pub const MAX_CHECKS: usize = 2 * MAX_FRAMES;

#[derive(Clone, Copy)]
struct Remembered {
    sp: u64,
    /// The frame pointer, if the walk outwards from this frame depends on it.
    fp: Option<NonZeroU64>,
    /// The id of the stack that ends in this frame.
    id: u64,
    /// A hash of the stack pointers of this frame and of its callers.
    layout: u64,
    /// The checks up to here prove all of this frame's callers.
    checks_end: usize,
}

/// What must hold, besides its innermost `sp` and `ip`, for the running stack to be this one.
#[derive(Clone, Copy)]
pub struct Proof<'a> {
    pub checks: &'a [Check],
    /// The innermost frame pointer, if the stack depends on it.
    pub fp: Option<NonZeroU64>,
    /// A hash of the stack's addresses and stack pointers. It tells apart equal stacks that lie in different
    /// places.
    pub fingerprint: u64,
}

/// A frame of the last walk.
#[derive(Clone, Copy)]
pub struct Frame<'a> {
    pub ip: u64,
    pub sp: u64,
    /// The frame pointer, if finding the frame's callers depends on it.
    pub fp: Option<NonZeroU64>,
    /// The id of the stack that ends in it.
    pub id: u64,
    /// The checks that prove the frame's callers.
    pub checks: &'a [Check],
}

/// A frame that a walk has passed, with the rule that led to its caller.
#[derive(Clone, Copy)]
pub struct Walked {
    pub registers: Registers,
    pub rule: Rule,
}

/// All zeros is empty. The fields are in the order that touches fewest pages.
#[repr(C)]
pub struct LastWalk {
    /// How many of `frames` are remembered.
    depth: usize,
    /// Outermost first, like `addresses` and `checks`.
    frames: [Remembered; MAX_FRAMES],
    addresses: [u64; MAX_FRAMES],
    checks: [Check; MAX_CHECKS + 1],
    /// The index of the frame that was last seen at each stack pointer, by [`bucket_of`].
    buckets: [u16; BUCKETS],
}

#[inline(always)]
fn bucket_of(sp: u64) -> usize {
    (sp >> 4) as usize % BUCKETS
}

impl LastWalk {
    /// Forgets the stack, and lends out the room for its addresses.
    pub fn forget(&mut self) -> &mut [u64; MAX_FRAMES] {
        self.depth = 0;
        &mut self.addresses
    }

    #[inline(always)]
    pub fn addresses(&self, depth: usize) -> &[u64] {
        self.addresses.get(..depth).unwrap_or_default()
    }

    /// If a frame with these registers is remembered, returns the depth up to it and the checks of its
    /// callers.
    #[inline(always)]
    pub fn meet(&self, now: Registers) -> Option<(usize, &[Check])> {
        self.meet_at(self.buckets[bucket_of(now.sp)].into(), now)
    }

    /// The frame with this index, counted from the outermost.
    #[inline(always)]
    pub fn frame(&self, index: usize) -> Option<Frame<'_>> {
        let &Remembered { sp, fp, id, checks_end, .. } =
            self.frames.get(index).filter(|_| index < self.depth)?;
        Some(Frame { ip: self.addresses[index], sp, fp, id, checks: &self.checks[..checks_end % MAX_CHECKS] })
    }

    /// Every frame's checks lie between its stack pointer and this.
    #[inline(always)]
    pub fn outermost_sp(&self) -> u64 {
        self.frames[0].sp
    }

    /// Like [`Self::meet`], but tries only the frame with this index.
    #[inline(always)]
    pub fn meet_at(&self, index: usize, now: Registers) -> Option<(usize, &[Check])> {
        let index = index % MAX_FRAMES;
        let then = &self.frames[index];
        let is_met = then.sp == now.sp
            && self.addresses[index] == now.ip
            && index < self.depth
            && then.fp.is_none_or(|fp| fp.get() == now.fp);
        is_met.then(|| (index + 1, &self.checks[..then.checks_end % MAX_CHECKS]))
    }

    #[inline(always)]
    pub fn proof(&self) -> Option<Proof<'_>> {
        let &Remembered { fp, id, layout, checks_end, .. } = self.frames.get(self.depth.checked_sub(1)?)?;
        Some(Proof { checks: self.checks.get(..checks_end)?, fp, fingerprint: mix(id, layout) })
    }

    /// Starts over from the outermost frame.
    pub fn restart(&mut self, Registers { ip, sp, .. }: Registers, seed: u64) {
        self.frames[0] = Remembered { sp, fp: None, id: mix(seed, ip), layout: mix(0, sp), checks_end: 0 };
        (self.addresses[0], self.buckets[bucket_of(sp)], self.depth) = (ip, 0, 1);
    }

    /// Puts `walked`, which is innermost first, on top of the `kept` outer frames, and returns the
    /// stack's id. At least one is kept, and there is room for all.
    ///
    /// # Safety
    /// The walked frames are still live, and the last of them was called by the last that is kept.
    #[inline(never)]
    pub unsafe fn extend(&mut self, kept: usize, walked: &[Walked]) -> u64 {
        let mut index = kept.wrapping_sub(1) % MAX_FRAMES;
        let mut frame = self.frames[index];
        for &Walked { registers: Registers { ip, sp, fp }, rule } in walked.iter().rev() {
            // The `%` operations change no value, but they let the compiler drop its bounds checks.
            index = (index + 1) % MAX_FRAMES;
            let (cfa, first_check) = (frame.sp, frame.checks_end % MAX_CHECKS);
            let address = rule.return_slot(cfa);
            // SAFETY: the walk has just read this word.
            self.checks[first_check] = Check { address, value: unsafe { read_word(address) } };
            frame.checks_end += 1;
            if let Some(callers_fp) = frame.fp.take_if(|_| rule.saves_fp()) {
                self.checks[first_check + 1] = Check { address: rule.fp_slot(cfa), value: callers_fp.get() };
                frame.checks_end += 1;
            }
            if rule.is_from_fp() {
                frame.fp = NonZeroU64::new(fp);
            }
            (frame.sp, frame.id, frame.layout) = (sp, mix(frame.id, ip), mix(frame.layout, sp));
            (self.frames[index], self.addresses[index], self.buckets[bucket_of(sp)]) =
                (frame, ip, index as u16);
        }
        self.depth = index + 1;
        frame.id
    }
}
