//! Predicts a stack from the one before. Programs repeat themselves, and checking a prediction costs
//! far less than a walk.
//!
//! A transition leads from one stack to the next. It is right if the registers are its own and
//! `[address] == value` for each check of the new stack. The outer checks are mostly the old stack's,
//! so a transition stores only the rest:
//!
//! ```text
//!   old stack's checks:  | group | group | group |           outermost first
//!   new stack's checks:  | group | group | group | group |
//!                        '---- kept -----'---- added ----'
//! ```
//!
//! Transitions lie in the order in which they were first made, and the likely next one is fetched
//! into the cache while the program runs.

use std::num::NonZeroU64;

use super::last_walk::{MAX_CHECKS, Proof};
use crate::recorder::arch::{Check, Registers, all_hold, prefetch};
use crate::recorder::table::Table;
use crate::recorder::wire::description::mix;
use crate::recorder::wire::entry::StackIndex;

/// When transitions or lines run out, all are forgotten. The lines take 10 MiB, and their index 8 MiB more.
const TRANSITIONS: usize = 1 << 16;
const LINES: usize = 5 << 15;

/// If this many predictions fail before as many hold, the program's order is too random to be worth
/// learning, and nothing is learnt from the next `PAUSE` stacks. A transition that is new counts as
/// most of a success, since a program's first pass through its work is full of those.
const TRIAL: u64 = 1024;
const PAUSE: u64 = 256 * TRIAL;

/// One cache line. The line of a transition is followed by a line for each group of checks that it adds.
#[repr(C, align(64))]
union Line {
    transition: Transition,
    group: Group,
}
const LINE_BYTES: usize = size_of::<Line>();

/// The offset of a line, in bytes.
type Offset = u32;
/// The first line holds a transition to the empty stack, which is where predicting starts.
const START: Offset = 0;

/// Checks are tested in groups. A stack's innermost group is filled up with copies of its last check.
type Group = [Check; GROUP];
const GROUP: usize = 4;
const SUCCESSORS: usize = 3;

/// Refers to a transition. The low bits of its stack pointer rule out most wrong ones without fetching them.
#[derive(Clone, Copy, Default)]
struct Link {
    offset: Offset,
    low_sp: u32,
}

#[derive(Clone, Copy)]
struct Transition {
    fingerprint: u64,
    sp: u64,
    /// The innermost frame pointer, if the stack depends on it.
    fp: Option<NonZeroU64>,
    stack: StackIndex,
    /// The low bits are enough, as every walk starts in the recorder's own code, which is smaller than 4 GiB.
    low_ip: u32,
    kept: u16,
    added: u16,
    /// Transitions that came after this one, the latest to be learnt first.
    next: [Link; SUCCESSORS],
}

/// All zeros is empty. The order of the fields puts the small ones on the first lines' page, and each
/// group of `checks` on one cache line.
#[repr(C)]
pub struct Predictor {
    latest: Offset,
    /// The index of the last line in use.
    last_line: usize,
    count: usize,
    /// These three count from the start of the current trial. `misses` goes on counting through a pause.
    hits: u64,
    learnt: u64,
    misses: u64,
    /// Every transition, by the fingerprints of its old and its new stack.
    links: Table<Link>,
    lines: [Line; LINES],
    /// The checks of the stack that `latest` led to. Copies are quicker to test than references.
    checks: [Group; MAX_CHECKS / GROUP],
}

impl Predictor {
    #[inline(always)]
    fn line(&self, offset: usize) -> &Line {
        // SAFETY: this file asks only for `START`, and for lines that `add` has found room for.
        unsafe { &*self.lines.as_ptr().byte_add(offset) }
    }

    #[inline(always)]
    fn transition(&self, offset: Offset) -> &Transition {
        // SAFETY: any bytes are a valid `Transition`.
        unsafe { &self.line(offset as usize).transition }
    }

    /// One of the groups that the transition at `offset` adds.
    #[inline(always)]
    fn added_group(&self, offset: Offset, index: usize) -> &Group {
        // SAFETY: any bytes are a valid `Group`.
        unsafe { &self.line(offset as usize + (index + 1) * LINE_BYTES).group }
    }

    fn set_next(&mut self, offset: Offset, next: [Link; SUCCESSORS]) {
        if let Some(line) = self.lines.get_mut(offset as usize / LINE_BYTES) {
            line.transition.next = next;
        }
    }

    /// # Safety
    /// `now` must describe a function that is running.
    #[inline(always)]
    pub unsafe fn predict(&mut self, now: Registers) -> Option<StackIndex> {
        // Plain loops, here and below: an iterator's closure would not be inlined.
        for index in 0..SUCCESSORS {
            let Link { offset, low_sp } = self.transition(self.latest).next[index];
            // SAFETY: `now` describes a running function, and `offset` is a successor of `latest`.
            if low_sp == now.sp as u32 && unsafe { self.holds(offset, now) } {
                self.hits += 1;
                return Some(self.follow(offset));
            }
        }
        None
    }

    /// # Safety
    /// `now` must describe a running function, and `offset` must be a successor of `latest`.
    #[inline(always)]
    unsafe fn holds(&self, offset: Offset, now: Registers) -> bool {
        let transition = self.transition(offset);
        if (transition.sp, transition.low_ip) != (now.sp, now.ip as u32)
            || transition.fp.is_some_and(|fp| fp.get() != now.fp)
        {
            return false;
        }
        // SAFETY: `add` made sure that `kept + added` groups fit in `checks`. The added groups and then the
        // kept ones are the checks of a whole walk that started from these same registers.
        unsafe {
            for index in (0..transition.added.into()).rev() {
                if !all_hold(self.added_group(offset, index)) {
                    return false;
                }
            }
            for group in self.checks.get_unchecked(..transition.kept.into()).iter().rev() {
                if !all_hold(group) {
                    return false;
                }
            }
        }
        true
    }

    #[inline(always)]
    fn follow(&mut self, offset: Offset) -> StackIndex {
        let &Transition { stack, kept, added, next: [likely, other, _], .. } = self.transition(offset);
        let line = |link: Link| self.lines.as_ptr().wrapping_byte_add(link.offset as usize);
        (0..4).for_each(|index| prefetch(line(likely).wrapping_add(index)));
        prefetch(line(other));

        for index in 0..added.into() {
            // SAFETY: `add` made sure that `kept + added` groups fit in `checks`. The empty assembly keeps
            // the loop from becoming a call to `memcpy`, which costs more than the usual group or two.
            unsafe {
                *self.checks.get_unchecked_mut(usize::from(kept) + index) = *self.added_group(offset, index);
                std::arch::asm!("", options(nomem, nostack, preserves_flags));
            }
        }
        self.latest = offset;
        stack
    }

    /// Learns the transition to a stack that had to be walked, and returns that stack's index. `look_up` is
    /// asked for the index only if the transition is new.
    #[inline(always)]
    pub fn learn(
        &mut self,
        now: Registers,
        proof: Proof,
        look_up: impl FnOnce() -> Option<StackIndex>,
    ) -> Option<StackIndex> {
        if self.is_paused() {
            return look_up();
        }
        let &Transition { fingerprint, next: [first, second, _], .. } = self.transition(self.latest);
        let key = mix(fingerprint.rotate_left(32), proof.fingerprint);
        let link = match self.links.get(key) {
            Some(link) => link,
            None => {
                let stack = look_up()?;
                let Some(link) = self.add(key, now, stack, proof) else { return Some(stack) };
                link
            }
        };
        self.set_next(self.latest, [link, first, second]);
        Some(self.follow(link.offset))
    }

    #[inline(always)]
    pub fn is_paused(&self) -> bool {
        self.misses >= TRIAL
    }

    /// Whether it would still be paused after one more miss.
    #[inline(always)]
    pub fn stays_paused(&self) -> bool {
        (TRIAL..TRIAL + PAUSE - 1).contains(&self.misses)
    }

    /// A cheaper [`Self::count_miss`], for use while [`Self::stays_paused`] is true.
    #[inline(always)]
    pub fn count_paused_miss(&mut self) {
        self.misses += 1;
    }

    /// Call it for each stack that was not predicted. Returns true as a new trial begins.
    #[inline(always)]
    pub fn count_miss(&mut self) -> bool {
        self.misses += 1;
        if self.misses == TRIAL + PAUSE || self.misses == TRIAL && self.hits + self.learnt * 3 / 4 >= TRIAL {
            (self.hits, self.learnt, self.misses) = (0, 0, 0);
        } else if self.misses == TRIAL {
            self.return_to_start();
        }
        self.misses == 0
    }

    fn return_to_start(&mut self) {
        self.latest = START;
        self.set_next(START, Default::default());
    }

    #[inline(never)]
    fn add(&mut self, key: u64, now: Registers, stack: StackIndex, proof: Proof) -> Option<Link> {
        let filled = |checks: &[Check]| std::array::from_fn(|index| checks[index.min(checks.len() - 1)]);
        let groups = (proof.checks.len() <= MAX_CHECKS).then(|| proof.checks.chunks(GROUP).map(filled))?;
        let latest = self.transition(self.latest);
        let before = self.checks.iter().take(usize::from(latest.kept + latest.added));
        let kept = before.zip(groups.clone()).take_while(|(before, now)| *before == now).count();
        let (first, added) = (self.last_line + 1, groups.len() - kept);

        let room = self.lines.get_mut(first..=first + added).filter(|_| self.count < TRANSITIONS);
        let Some([line, room @ ..]) = room else {
            self.clear();
            return None;
        };
        line.transition = Transition {
            fingerprint: proof.fingerprint,
            sp: now.sp,
            fp: proof.fp,
            stack,
            low_ip: now.ip as u32,
            kept: kept as u16,
            added: added as u16,
            next: Default::default(),
        };
        room.iter_mut().zip(groups.skip(kept)).for_each(|(line, group)| line.group = group);
        (self.last_line, self.count, self.learnt) = (first + added, self.count + 1, self.learnt + 1);

        let link = Link { offset: (first * LINE_BYTES) as Offset, low_sp: now.sp as u32 };
        self.links.insert(key, link);
        Some(link)
    }

    pub fn clear(&mut self) {
        (self.last_line, self.count) = (0, 0);
        self.return_to_start();
        self.links.clear();
    }
}
