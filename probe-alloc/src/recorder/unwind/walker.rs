//! Walking a stack by rules, and only as far as it differs from the one walked last.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::bounds::StackBounds;
use super::checks::first_change;
use super::general::{GeneralUnwinder, is_context_end, is_signal_trampoline};
use super::last_walk::{Frame, LastWalk, Proof, Walked};
use super::recent::RecentRules;
use super::rules::{Rule, Stop};
use super::sizes::FrameSizes;
use crate::recorder::arch::Registers;
use crate::recorder::os::modules::{self, Module};
use crate::recorder::os::procfs::LineBuffer;
use crate::recorder::table::Table;
use crate::recorder::wire::description::{COROUTINE_ENTRY, MAX_FRAMES, mix};
use crate::recorder::wire::entry::StackIndex;

pub struct Stack<'a> {
    /// Return addresses, outermost first.
    pub addresses: &'a [u64],
    /// `seed` with every address mixed in.
    pub id: u64,
    pub seed: u64,
    /// Outer frames are missing: the stack is too deep, or some code has no usable unwind table.
    pub is_cut: bool,
    /// Some of its code could be unloaded unnoticed.
    pub may_be_unloaded: bool,
    /// The checks that identify the stack, or `None` if the rules alone could not walk it to its end.
    pub proof: Option<Proof<'a>>,
}

/// All zeros is a new walker. The fields are in the order that touches fewest pages.
#[repr(C)]
pub struct Walker {
    /// How many libraries had been unloaded when `rules`, `recent` and `last` were last cleared.
    unloads: u64,
    /// The rule of each return address that has been met.
    rules: Table<Rule>,
    /// The index of a frame of `last` that all recent stacks have passed through.
    common: usize,
    general: GeneralUnwinder,
    last: LastWalk,
    /// The frames of the current walk that are new, innermost first.
    fresh: [Walked; MAX_FRAMES],
    recent: RecentRules,
}

/// Where a walk by rules ended.
enum End {
    /// It met the last walk, and this many outer frames of that are still valid.
    Joined(usize),
    /// It reached a frame whose caller the rules cannot find. That frame is not in `fresh`.
    Stopped(Stop, Registers),
    TooDeep,
}

impl Walker {
    /// # Safety
    /// `start` describes a function that is running, on the thread that has these `bounds`.
    #[inline(always)]
    pub unsafe fn walk(
        &mut self,
        start: Registers,
        bounds: &StackBounds,
        line: &mut LineBuffer,
    ) -> Stack<'_> {
        let seed = self.forget_unloaded();
        loop {
            // SAFETY: `start` describes a running function, and `bounds` are those of its thread.
            let (count, end) = unsafe { self.follow_rules(start, bounds, line) };
            let kept = match end {
                End::Joined(kept) if kept + count <= MAX_FRAMES => kept,
                // With the remembered frames the stack is too deep, so walk again without them.
                End::Joined(_) => {
                    self.last.forget();
                    continue;
                }
                End::Stopped(Stop::Outermost, outermost) => {
                    self.last.restart(outermost, seed);
                    1
                }
                End::Stopped(Stop::ContextEnd, _) => return self.cut(count, Some(COROUTINE_ENTRY)),
                // A null return address ends a stack that a library made. On the thread's own, a table was wrong.
                End::Stopped(Stop::NoTable, last) if last.ip == 0 && !bounds.is_own(last.sp) => {
                    return self.cut(count, Some(COROUTINE_ENTRY));
                }
                End::Stopped(Stop::NoTable, last) => {
                    return self.cut(count, Some(last.ip).filter(|&ip| ip != 0));
                }
                End::Stopped(Stop::NeedsGeneral, _) => {
                    // SAFETY: `start` describes a running function, and `bounds` are those of its thread.
                    return unsafe { self.walk_generally(start, bounds, line) };
                }
                End::TooDeep => return self.cut(count, None),
            };
            self.common = self.common.min(kept - 1);
            // SAFETY: the fresh frames were just walked, up to the last kept one, and are still live.
            let id = unsafe { self.last.extend(kept, self.fresh.get(..count).unwrap_or_default()) };
            let (addresses, proof) = (self.last.addresses(kept + count), self.last.proof());
            return Stack { addresses, id, seed, is_cut: false, may_be_unloaded: false, proof };
        }
    }

    /// Frees the table of rules. The walker must not be used afterwards.
    pub fn forget_rules(&mut self) {
        self.rules.clear();
    }

    /// Makes the next walks work out afresh which frame they all pass through.
    pub fn forget_common_frames(&mut self) {
        self.common = MAX_FRAMES;
    }

    /// The frame that recent walks have had in common, if it lies above `sp`, and all from there to
    /// the outermost frame is readable.
    #[inline(always)]
    fn goal(&self, sp: u64, bounds: &StackBounds) -> Option<Frame<'_>> {
        let goal = self.last.frame(self.common).filter(|goal| sp <= goal.sp)?;
        let is_usable =
            self.unloads == modules::unloads() && self.last.outermost_sp() <= bounds.limit_above(sp);
        is_usable.then_some(goal)
    }

    /// Whether `now` is the frame that recent walks have had in common, with the same callers as then.
    ///
    /// # Safety
    /// `now` must describe a live frame.
    #[inline(always)]
    unsafe fn is_common_frame(&self, now: Registers) -> bool {
        // SAFETY: `now` is live, and `meet_at` gives checks only from a walk through a frame with its
        // registers.
        self.last
            .meet_at(self.common, now)
            .is_some_and(|(_, checks)| unsafe { first_change(checks) }.is_none())
    }

    /// # Safety
    /// `now` must describe a function that is running, on the thread that has these `bounds`.
    #[inline(always)]
    pub unsafe fn recognise(
        &self,
        now: Registers,
        bounds: &StackBounds,
        sizes: &FrameSizes,
    ) -> Option<StackIndex> {
        let goal = self.goal(now.sp, bounds)?;
        // The checks come first, because after the hops their loads would wait for room in the processor's
        // queues.
        // SAFETY: `goal` returns a frame only if the stack is readable from `now.sp` to its outermost frame.
        unsafe {
            first_change(goal.checks).is_none().then_some(())?;
            sizes.recognise(now, goal)
        }
    }

    /// Teaches [`Self::recognise`] the stack that was just walked. `None` if that stack does not suit it.
    ///
    /// # Safety
    /// `now` must describe a function that is running, on the thread that has these `bounds`.
    pub unsafe fn teach(
        &self,
        now: Registers,
        bounds: &StackBounds,
        sizes: &mut FrameSizes,
        stack: StackIndex,
    ) -> Option<()> {
        // SAFETY: `goal` returns a frame only if the stack is readable from `now.sp` to that frame.
        unsafe { sizes.learn(now, self.goal(now.sp, bounds)?, &self.rules, stack) }
    }

    /// A hash of the stack, if it passes through the frames that recent walks have had in common.
    /// This writes nothing and has no branch that depends on the path, so for stacks that come in
    /// random order it is several times quicker than a walk.
    ///
    /// # Safety
    /// `now` must describe a function that is running, on the thread that has these `bounds`.
    #[inline(always)]
    pub unsafe fn hash(&self, mut now: Registers, bounds: &StackBounds) -> Option<u64> {
        let Frame { sp: common_sp, id: mut hash, .. } = self.goal(now.sp, bounds)?;
        let known = self.rules.first_choices()?;
        for _ in self.common..MAX_FRAMES {
            if now.sp >= common_sp {
                // SAFETY: the rules have led here from a running function.
                return unsafe { self.is_common_frame(now) }.then_some(hash);
            }
            let rule = known.get(now.ip).or_else(|| self.rules.get(now.ip))?;
            hash = mix(hash, now.ip);
            // SAFETY: everything from the stack pointer to the common frame is readable.
            now = unsafe { rule.caller_below(now, common_sp) }?;
        }
        None
    }

    /// Stores the innermost return addresses that the rules can find, and returns how many those are.
    ///
    /// # Safety
    /// `now` must describe a function that is running, on the thread that has these `bounds`.
    #[inline(always)]
    #[allow(dead_code, reason = "only the shim has modes")]
    pub unsafe fn innermost(
        &mut self,
        mut now: Registers,
        bounds: &StackBounds,
        line: &mut LineBuffer,
        addresses: &[AtomicU64],
    ) -> usize {
        self.forget_unloaded();
        let (mut count, mut limit) = (0, bounds.limit_above(now.sp));
        loop {
            // Most frames have a rule that is known, and lie in memory that is known to be readable.
            while let Some(address) = addresses.get(count)
                && let Some(rule) = self.recent.get(now, &self.rules)
                // SAFETY: everything up to the limit is readable.
                && let Some(caller) = unsafe { rule.caller_below(now, limit) }
            {
                address.store(now.ip, Relaxed);
                (count, now) = (count + 1, caller);
            }
            let Some(address) = addresses.get(count) else { return count };
            address.store(now.ip, Relaxed);
            count += 1;
            // SAFETY: the first frame is running, and so is each caller of one that is.
            let rule = unsafe { find_rule(&mut self.rules, &mut self.general, now.ip, line) };
            let slots = rule.slots(now);
            if slots.start < now.sp || slots.is_empty() {
                return count;
            } else if limit < slots.end {
                let Some(higher) = bounds.limit_of(slots) else { return count };
                limit = higher;
            }
            // SAFETY: the slots are readable.
            now = unsafe { rule.caller(now) };
        }
    }

    /// Clears the caches if a library has been unloaded since they were filled. Returns the count of unloads.
    #[inline(always)]
    fn forget_unloaded(&mut self) -> u64 {
        let unloads = modules::unloads();
        if unloads != self.unloads {
            self.unloads = unloads;
            self.last.forget();
            self.rules.clear();
            self.recent.clear();
        }
        unloads
    }

    /// Fills `fresh`, and returns how many frames it holds and where the walk ended.
    ///
    /// # Safety
    /// `now` must describe a function that is running, on the thread that has these `bounds`.
    #[inline(always)]
    unsafe fn follow_rules(
        &mut self,
        mut now: Registers,
        bounds: &StackBounds,
        line: &mut LineBuffer,
    ) -> (usize, End) {
        // Once a check has failed, no remembered frame below its word can be joined.
        let mut joinable_above = 0;
        let mut limit = bounds.limit_above(now.sp);
        let mut known = self.rules.first_choices();
        for (count, fresh) in self.fresh.iter_mut().enumerate() {
            if let Some((kept, checks)) = self.last.meet(now)
                && now.sp > joinable_above
            {
                // SAFETY: `now` is live, and `meet` gives checks only from a walk through a frame with its
                // registers.
                let Some(changed) = (unsafe { first_change(checks) }) else {
                    return (count, End::Joined(kept));
                };
                joinable_above = changed;
            }
            let rule = match known.and_then(|known| known.get(now.ip)) {
                Some(rule) => rule,
                None => {
                    // SAFETY: the first frame is running, and so is each caller of one that is.
                    let rule = unsafe { find_rule(&mut self.rules, &mut self.general, now.ip, line) };
                    known = self.rules.first_choices();
                    rule
                }
            };
            *fresh = Walked { registers: now, rule };
            let slots = rule.slots(now);
            let is_further_out = now.sp <= slots.start && !slots.is_empty();
            if !is_further_out || limit < slots.end {
                let Some(higher) =
                    is_further_out.then(|| bounds.limit_of(rule.saved_part(slots.end))).flatten()
                else {
                    return (count, End::Stopped(rule.reason_to_stop().unwrap_or(Stop::NeedsGeneral), now));
                };
                limit = higher;
            }
            // SAFETY: the saved words lie between the stack pointer and the limit, or were just found readable.
            now = unsafe { rule.caller(now) };
        }
        (MAX_FRAMES, End::TooDeep)
    }

    /// A cut stack, made of the first `count` fresh frames and of `outermost` as their caller.
    #[cold]
    #[inline(never)]
    fn cut(&mut self, count: usize, outermost: Option<u64>) -> Stack<'_> {
        let fresh = self.fresh.iter().take(count).rev().map(|walked| walked.registers.ip);
        let found = outermost.into_iter().chain(fresh);
        let depth = self.last.forget().iter_mut().zip(found).map(|(address, ip)| *address = ip).count();
        self.without_proof(depth, true, false)
    }

    /// Walks with nothing that was cached or remembered.
    ///
    /// # Safety
    /// `start` must describe a function that is running, on the thread that has these `bounds`.
    #[cold]
    #[inline(never)]
    pub(super) unsafe fn walk_generally(
        &mut self,
        start: Registers,
        bounds: &StackBounds,
        line: &mut LineBuffer,
    ) -> Stack<'_> {
        // SAFETY: `start` describes a running function, and `bounds` are those of its thread.
        let outcome = unsafe { self.general.walk(start, bounds, self.last.forget(), line) };
        self.without_proof(outcome.depth, !outcome.is_whole, !outcome.is_stable)
    }

    fn without_proof(&self, depth: usize, is_cut: bool, may_be_unloaded: bool) -> Stack<'_> {
        let (addresses, seed) = (self.last.addresses(depth), self.unloads);
        let id = addresses.iter().fold(seed, |id, &address| mix(id, address));
        Stack { addresses, id, seed, is_cut, may_be_unloaded, proof: None }
    }
}

/// # Safety
/// The function that `return_address` points into is running.
#[cold]
#[inline(never)]
unsafe fn find_rule(
    rules: &mut Table<Rule>,
    general: &mut GeneralUnwinder,
    return_address: u64,
    line: &mut LineBuffer,
) -> Rule {
    // The call is the instruction before; the one after may belong to another function.
    let Some(call) = return_address.checked_sub(1) else { return Rule::stop(Stop::NoTable) };
    if let Some(rule) = rules.get(return_address) {
        return rule;
    }
    // SAFETY: the function that holds `call` is running, so its module stays loaded.
    let rule = match unsafe { Module::at(call, line) } {
        _ if is_signal_trampoline(return_address) => Rule::stop(Stop::NeedsGeneral),
        // Other code might take its place unnoticed, so nothing about it is kept.
        Some(module) if !module.is_stable => Rule::stop(Stop::NeedsGeneral),
        Some(module) => match general.interpreter.row_at(module.elf, call) {
            Some(row) => Rule::of(row),
            None if is_context_end(return_address) => Rule::stop(Stop::ContextEnd),
            None => Rule::stop(Stop::NoTable),
        },
        // A JIT's tables are behind libgcc's lock, and change with its code.
        None => Rule::stop(Stop::NoTable),
    };
    rules.insert(return_address, rule);
    rule
}
