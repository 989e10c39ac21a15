//! Walking a stack by rules, and only as far as it differs from the previous one.
//!
//! A frame's caller follows from the frame's registers and a few words of stack. The walker keeps
//! those words as checks. When a walk reaches a frame with the same registers as a remembered one,
//! and every check outside it still holds, a full walk would find exactly the remembered frames.

use std::sync::atomic::Ordering::Relaxed;

use super::cfi::{Rule, Step};
use super::checks::{Check, failed_check};
use super::rules::Rules;
use super::{Registers, Stack, UNLOADS, fallback};
use crate::trace::mappings::LineBuffer;
use crate::trace::sys::read_word as read;
use crate::trace::thread::Thread;
use crate::trace::wire::{MAX_FRAMES, mix};

#[derive(Clone, Copy)]
struct Remembered {
    registers: Registers,
    /// The id of the stack that ends in this frame.
    id: u64,
    /// The checks up to here prove all of this frame's callers.
    checks_end: u32,
    /// Whether the walk outwards from here depends on `rbp`.
    needs_bp: bool,
}

/// All zeros is a new walker.
pub struct Walker {
    unloads: u64,
    rules: Rules,
    /// How many of `frames` are remembered.
    depth: usize,
    /// Outermost first, like `addresses` and `checks`.
    frames: [Remembered; MAX_FRAMES],
    addresses: [u64; MAX_FRAMES],
    checks: [Check; 2 * MAX_FRAMES],
    /// The frames of the current walk that are new, innermost first.
    fresh: [(Registers, Rule); MAX_FRAMES],
}

/// How a walk by rules ended.
enum Outcome {
    /// Outside the fresh frames lie this many remembered ones, and then the stack's end.
    Whole {
        kept: usize,
    },
    Cut,
    Unusual,
}

impl Walker {
    /// The stack of the function whose registers are given, which must still be running.
    #[inline(always)]
    pub fn walk(&mut self, thread: &Thread, start: Registers, line: &mut LineBuffer) -> Stack<'_> {
        let seed = UNLOADS.load(Relaxed);
        if seed != self.unloads {
            (self.unloads, self.depth) = (seed, 0);
            thread.quietly(|| self.rules.clear());
        }
        let (count, outcome) = if cfg!(target_arch = "x86_64") {
            self.follow_rules(thread, start, line)
        } else {
            (0, Outcome::Unusual)
        };
        match outcome {
            Outcome::Whole { kept } if kept + count <= MAX_FRAMES => {
                let id = self.remember(kept, count);
                Stack {
                    addresses: &self.addresses[..self.depth],
                    id,
                    seed,
                    is_cut: false,
                    may_be_unloaded: false,
                }
            }
            _ => self.walk_slowly(thread, (start.ip, start.sp), start.bp, line, count, outcome),
        }
    }

    /// Fills `fresh`, and returns how many frames it holds.
    #[inline(always)]
    fn follow_rules(
        &mut self,
        thread: &Thread,
        mut now: Registers,
        line: &mut LineBuffer,
    ) -> (usize, Outcome) {
        // The remembered frames that the walk could still join.
        let mut candidates = self.depth.min(MAX_FRAMES);
        for count in 0..MAX_FRAMES {
            while candidates > 0 && self.frames[candidates - 1].registers.sp < now.sp {
                candidates -= 1;
            }
            if candidates > 0 {
                let Remembered { registers: then, needs_bp, checks_end, .. } = self.frames[candidates - 1];
                if now.continues_like(then, needs_bp) {
                    let Some(failed) = failed_check(&self.checks[..checks_end as usize]) else {
                        return (count, Outcome::Whole { kept: candidates });
                    };
                    while candidates > 0 && self.frames[candidates - 1].checks_end as usize > failed {
                        candidates -= 1;
                    }
                }
            }

            let rule = self.rules.get(now.ip, thread, line);
            self.fresh[count] = (now, rule);
            let end = match rule.step {
                Step::FromSp => now.sp,
                Step::FromBp => now.bp,
                Step::End => return (count + 1, Outcome::Whole { kept: 0 }),
                Step::Missing => return (count + 1, Outcome::Cut),
                Step::Unusual => return (count, Outcome::Unusual),
            }
            .wrapping_add(rule.end_offset.into());
            if end <= now.sp {
                // The program has switched stacks.
                return (count, Outcome::Unusual);
            }
            // SAFETY: the rule says that the frame keeps these two words there.
            unsafe {
                let bp = if rule.bp_offset == 0 {
                    now.bp
                } else {
                    read(end.wrapping_add_signed(rule.bp_offset.into()))
                };
                now = Registers { ip: read(end - 8), sp: end, bp };
            }
            if now.ip == 0 {
                return (count + 1, Outcome::Cut);
            }
        }
        (MAX_FRAMES, Outcome::Cut)
    }

    /// The checks that prove the latest stack, and whether it depends on its innermost `rbp`.
    #[inline(always)]
    pub(super) fn proof(&self) -> Option<(&[Check], bool)> {
        let innermost = self.frames.get(self.depth.checked_sub(1)?)?;
        Some((self.checks.get(..innermost.checks_end as usize)?, innermost.needs_bp))
    }

    /// Puts the fresh frames on top of the kept ones, and returns the stack's id.
    #[inline(always)]
    fn remember(&mut self, kept: usize, count: usize) -> u64 {
        let mut caller = kept.checked_sub(1).map(|index| self.frames[index]);
        let mut id = caller.map_or(self.unloads, |caller| caller.id);
        let mut checks_end = caller.map_or(0, |caller| caller.checks_end as usize);
        for (depth, &(registers, rule)) in (kept..MAX_FRAMES).zip(self.fresh[..count].iter().rev()) {
            let mut needs_bp = rule.step == Step::FromBp;
            if let Some(Remembered { registers: outer, needs_bp: outer_needs_bp, .. }) = caller {
                // A frame adds at most two checks, so the remainders change nothing.
                self.checks[checks_end % (2 * MAX_FRAMES)] = Check { address: outer.sp - 8, value: outer.ip };
                let address = outer.sp.wrapping_add_signed(rule.bp_offset.into());
                self.checks[(checks_end + 1) % (2 * MAX_FRAMES)] = Check { address, value: outer.bp };
                checks_end += 1 + usize::from(outer_needs_bp & (rule.bp_offset != 0));
                needs_bp |= outer_needs_bp & (rule.bp_offset == 0);
            }
            id = mix(id, registers.ip);
            let frame = Remembered { registers, id, checks_end: checks_end as u32, needs_bp };
            (self.frames[depth], self.addresses[depth]) = (frame, registers.ip);
            caller = Some(frame);
        }
        self.depth = kept + count;
        id
    }

    /// Finishes a stack that cannot be remembered. The registers come apart, so that the common path
    /// need not put them in memory.
    #[cold]
    #[inline(never)]
    fn walk_slowly(
        &mut self,
        thread: &Thread,
        (ip, sp): (u64, u64),
        bp: u64,
        line: &mut LineBuffer,
        count: usize,
        outcome: Outcome,
    ) -> Stack<'_> {
        let start = Registers { ip, sp, bp };
        self.depth = 0;
        let (depth, is_whole, may_be_unloaded) = match outcome {
            // Too deep, with the remembered frames: walk again without them.
            Outcome::Whole { .. } => {
                let (count, outcome) = self.follow_rules(thread, start, line);
                let outcome = if let Outcome::Unusual = outcome { outcome } else { Outcome::Cut };
                return self.walk_slowly(thread, (ip, sp), bp, line, count, outcome);
            }
            Outcome::Cut => {
                for (address, (registers, _)) in
                    self.addresses.iter_mut().zip(self.fresh[..count].iter().rev())
                {
                    *address = registers.ip;
                }
                (count, false, false)
            }
            Outcome::Unusual => thread.quietly(|| {
                let (depth, is_whole) = fallback::walk(&mut self.addresses, start.sp);
                let mut addresses = self.addresses.iter().take(depth);
                let is_safe =
                    crate::SEES_UNLOADS || addresses.all(|&address| self.rules.is_lasting(address, line));
                (depth, is_whole, !is_safe)
            }),
        };
        let (addresses, seed) = (&self.addresses[..depth], self.unloads);
        let id = addresses.iter().fold(seed, |id, &address| mix(id, address));
        Stack { addresses, id, seed, is_cut: !is_whole, may_be_unloaded }
    }
}
