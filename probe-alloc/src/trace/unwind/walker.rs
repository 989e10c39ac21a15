//! Walking a stack by rules, and only as far as it differs from the one walked last.

use std::sync::atomic::Ordering::Relaxed;

use super::cfi::Step;
use super::checks::first_change;
use super::rules::Rules;
use super::trail::{Trail, Walked};
use super::{Registers, Stack, UNLOADS, fallback};
use crate::trace::mappings::LineBuffer;
use crate::trace::thread::Thread;
use crate::trace::wire::{MAX_FRAMES, mix};

/// All zeros is a new walker.
pub struct Walker {
    unloads: u64,
    rules: Rules,
    trail: Trail,
    /// The frames of the current walk that are new, innermost first.
    fresh: [Walked; MAX_FRAMES],
}

/// Where a walk by rules ended.
enum End {
    /// At the innermost of this many frames of the trail.
    Trail(usize),
    /// At a frame with no caller that the rules could find. It is not among the fresh ones.
    Obstacle(Step, Registers),
    TooDeep,
}

impl Walker {
    /// The stack of the function whose registers are given, which must still be running.
    #[inline(always)]
    pub fn walk(&mut self, thread: &Thread, start: Registers, line: &mut LineBuffer) -> Stack<'_> {
        let seed = UNLOADS.load(Relaxed);
        if seed != self.unloads {
            self.unloads = seed;
            self.trail.forget();
            thread.quietly(|| self.rules.clear());
        }
        if !Registers::ARE_READ {
            return self.ask_system(thread, start.sp, line);
        }
        loop {
            let (count, end) = self.follow_rules(thread, start, line);
            let kept = match end {
                End::Trail(kept) if kept + count <= MAX_FRAMES => kept,
                // Too deep, with the remembered frames: walk again without them.
                End::Trail(_) => {
                    self.trail.forget();
                    continue;
                }
                End::Obstacle(Step::End, outermost) => {
                    self.trail.restart(outermost, seed);
                    1
                }
                End::Obstacle(Step::Missing, last) => return self.cut(count, last.ip),
                End::Obstacle(..) => return self.ask_system(thread, start.sp, line),
                End::TooDeep => return self.cut(count, 0),
            };
            let id = self.trail.extend(kept, self.fresh.get(..count).unwrap_or_default());
            let addresses = self.trail.addresses(kept + count);
            return Stack {
                addresses,
                id,
                seed,
                is_cut: false,
                may_be_unloaded: false,
                proof: self.trail.proof(),
            };
        }
    }

    /// Fills `fresh`, and returns how many frames it holds.
    #[inline(always)]
    fn follow_rules(&mut self, thread: &Thread, mut now: Registers, line: &mut LineBuffer) -> (usize, End) {
        // A word of the trail that has changed. No frame inside it can be joined.
        let mut changed_at = 0;
        let mut glance = self.rules.glance();
        for (count, fresh) in self.fresh.iter_mut().enumerate() {
            if let Some((kept, checks)) = self.trail.meet(now)
                && now.sp > changed_at
            {
                // SAFETY: the trail passed through a frame like this one, which is live.
                changed_at = unsafe { first_change(checks) };
                if changed_at == 0 {
                    return (count, End::Trail(kept));
                }
            }
            let stride = match glance.and_then(|glance| glance.get(now.ip)) {
                Some(stride) => stride,
                None => {
                    std::hint::cold_path();
                    let stride = self.rules.get(now.ip, thread, line);
                    glance = self.rules.glance();
                    stride
                }
            };
            *fresh = Walked { registers: now, stride };
            // SAFETY: the first frame is running, and each caller of a live frame is live.
            match unsafe { stride.caller(now) } {
                Some(caller) => now = caller,
                None => return (count, End::Obstacle(stride.obstacle(), now)),
            }
        }
        (MAX_FRAMES, End::TooDeep)
    }

    /// A stack of the fresh frames alone, inside the one at `outermost` unless that is 0.
    #[cold]
    #[inline(never)]
    fn cut(&mut self, count: usize, outermost: u64) -> Stack<'_> {
        let fresh = self.fresh.iter().take(count).rev().map(|walked| walked.registers.ip);
        let found = Some(outermost).filter(|&ip| ip != 0).into_iter().chain(fresh);
        let depth = self.trail.forget().iter_mut().zip(found).map(|(address, ip)| *address = ip).count();
        self.unremembered(depth, true, false)
    }

    #[cold]
    #[inline(never)]
    fn ask_system(&mut self, thread: &Thread, first_sp: u64, line: &mut LineBuffer) -> Stack<'_> {
        let (depth, is_whole, is_safe) = thread.quietly(|| {
            let addresses = self.trail.forget();
            let (depth, is_whole) = fallback::walk(addresses, first_sp);
            let is_lasting = |&address: &u64| self.rules.is_lasting(address, line);
            (depth, is_whole, crate::SEES_UNLOADS || addresses.iter().take(depth).all(is_lasting))
        });
        self.unremembered(depth, !is_whole, !is_safe)
    }

    fn unremembered(&self, depth: usize, is_cut: bool, may_be_unloaded: bool) -> Stack<'_> {
        let (addresses, seed) = (self.trail.addresses(depth), self.unloads);
        let id = addresses.iter().fold(seed, |id, &address| mix(id, address));
        Stack { addresses, id, seed, is_cut, may_be_unloaded, proof: None }
    }
}
