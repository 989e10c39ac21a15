//! Which stack follows which. Programs repeat themselves, so the next stack can mostly be guessed,
//! and proving a guess costs far less than a walk.
//!
//! A move leads from one stack to the next. It holds the new stack's id, and the checks by which
//! its proof differs from the old one's. Moves lie in the order in which they were first made, and
//! the likely next one is fetched into the cache while the program runs.

use super::Registers;
use super::checks::{Check, all_hold};
use super::trail::{MAX_CHECKS, Proof};
use crate::trace::sys;
use crate::trace::table::Table;
use crate::trace::thread::Thread;
use crate::trace::wire::mix;

/// When either runs out, all moves are forgotten. The lines take 10 MiB, and the moves' index 8 more.
const MOVES: usize = 1 << 16;
const LINES: usize = 5 << 15;

/// If this many guesses fail before as many hold, the program's order is too random to be worth
/// learning. The next `REST` stacks are then only walked.
const TRIAL: u64 = 1024;
const REST: u64 = 16 * TRIAL;

/// A cache line. Each move's is followed by those of the groups that it adds.
#[repr(C, align(64))]
union Line {
    head: Move,
    group: Group,
}
const LINE_BYTES: usize = size_of::<Line>();

/// The offset of a line, in bytes. The move at 0 stands for no stack at all.
type Place = u32;

/// A proof is cut into these from the outside in. The last is filled up with its innermost check.
type Group = [Check; GROUP];
const GROUP: usize = 4;

/// A move, and enough of its stack pointer to pass over most wrong guesses without fetching them.
#[derive(Clone, Copy, Default)]
struct Link {
    place: Place,
    low_sp: u32,
}

#[derive(Clone, Copy)]
struct Move {
    id: u64,
    fingerprint: u64,
    sp: u64,
    /// 0 if the stack does not depend on it.
    bp: u64,
    /// Every walk starts in this core's own code, which is smaller than 4 GiB.
    ip: u32,
    /// How many of the old stack's groups stay, and how many are added.
    kept: u16,
    added: u16,
    /// Moves that came after this one, the latest to be learnt first.
    next: [Link; 3],
}

/// All zeros is empty. The order of the fields puts each group of `proof` on one cache line.
#[repr(C)]
pub struct Habits {
    lines: [Line; LINES],
    /// What proves the stack to which `latest` led. Copies are quicker to check than references.
    proof: [Group; MAX_CHECKS / GROUP],
    latest: Place,
    /// The index of the last line in use.
    last_line: usize,
    move_count: usize,
    /// Since the trial began. The misses count on through the rest.
    hits: u64,
    misses: u64,
    /// By the fingerprints of both stacks.
    links: Table<Link>,
}

impl Habits {
    #[inline(always)]
    fn line(&self, place: usize) -> &Line {
        // SAFETY: this file asks only for line 0, and for those that `add` has found room for.
        unsafe { &*self.lines.as_ptr().byte_add(place) }
    }

    #[inline(always)]
    fn move_at(&self, place: Place) -> &Move {
        // SAFETY: any bytes are a valid `Move`.
        unsafe { &self.line(place as usize).head }
    }

    /// One of the groups that the move at `place` adds.
    #[inline(always)]
    fn added_group(&self, place: Place, index: usize) -> &Group {
        // SAFETY: any bytes are a valid `Group`.
        unsafe { &self.line(place as usize + (index + 1) * LINE_BYTES).group }
    }

    fn set_next(&mut self, place: Place, next: [Link; 3]) {
        if let Some(line) = self.lines.get_mut(place as usize / LINE_BYTES) {
            line.head.next = next;
        }
    }

    /// The id of the stack of the running function whose registers are given, if it can be guessed.
    #[inline(always)]
    pub fn guess(&mut self, now: Registers) -> Option<u64> {
        Registers::ARE_READ.then_some(())?;
        let mut next = self.move_at(self.latest).next.iter();
        let place = next.find(|link| link.low_sp == now.sp as u32 && self.leads_to(link.place, now))?.place;
        self.hits += 1;
        Some(self.make(place))
    }

    #[inline(always)]
    fn leads_to(&self, place: Place, now: Registers) -> bool {
        let guess = self.move_at(place);
        (guess.sp, guess.ip) == (now.sp, now.ip as u32)
            && (guess.bp == 0 || guess.bp == now.bp)
            // SAFETY: `add` has held the counts against `proof`. The added groups and then the kept
            // ones are those of a walk that started from the same registers.
            && unsafe {
                (0..guess.added.into()).rev().all(|index| all_hold(self.added_group(place, index)))
                    && self.proof.get_unchecked(..guess.kept.into()).iter().rev().all(|group| all_hold(group))
            }
    }

    /// Returns the new stack's id.
    #[inline(always)]
    fn make(&mut self, place: Place) -> u64 {
        let &Move { id, kept, added, next: [likely, other, _], .. } = self.move_at(place);
        let line = |link: Link| self.lines.as_ptr().wrapping_byte_add(link.place as usize);
        (0..4).for_each(|index| sys::prefetch(line(likely).wrapping_add(index)));
        sys::prefetch(line(other));

        for index in 0..added.into() {
            // SAFETY: `add` has held the counts against `proof`. The empty assembly keeps the loop
            // from becoming a call to `memcpy`, which costs more than the usual group or two.
            unsafe {
                *self.proof.get_unchecked_mut(usize::from(kept) + index) = *self.added_group(place, index);
                std::arch::asm!("", options(nomem, nostack, preserves_flags));
            }
        }
        self.latest = place;
        id
    }

    /// Takes note of a stack that had to be walked. Returns true only for one that it has seen before.
    #[inline(always)]
    pub fn learn(&mut self, thread: &Thread, now: Registers, id: u64, proof: Proof) -> bool {
        if self.is_resting() {
            return false;
        }
        let &Move { fingerprint, next: [first, second, _], .. } = self.move_at(self.latest);
        let key = mix(fingerprint.rotate_left(32), proof.fingerprint) | 1 << 63;
        let known = self.links.get(key);
        if let Some(link) = known.or_else(|| self.add(thread, key, now, id, proof)) {
            self.set_next(self.latest, [link, first, second]);
            self.make(link.place);
        }
        known.is_some()
    }

    /// Counts a miss.
    #[inline(always)]
    fn is_resting(&mut self) -> bool {
        self.misses += 1;
        if self.misses == TRIAL + REST || self.misses == TRIAL && self.hits >= TRIAL {
            (self.hits, self.misses) = (0, 0);
        } else if self.misses == TRIAL {
            self.start_from_nothing();
        }
        self.misses >= TRIAL
    }

    fn start_from_nothing(&mut self) {
        self.latest = 0;
        self.set_next(0, Default::default());
    }

    #[inline(never)]
    fn add(&mut self, thread: &Thread, key: u64, now: Registers, id: u64, proof: Proof) -> Option<Link> {
        let filled = |checks: &[Check]| std::array::from_fn(|index| checks[index.min(checks.len() - 1)]);
        let groups = (proof.checks.len() <= MAX_CHECKS).then(|| proof.checks.chunks(GROUP).map(filled))?;
        let latest = self.move_at(self.latest);
        let before = self.proof.iter().take(usize::from(latest.kept + latest.added));
        let kept = before.zip(groups.clone()).take_while(|(before, now)| *before == now).count();
        let (first, added) = (self.last_line + 1, groups.len() - kept);

        let room = self.lines.get_mut(first..=first + added).filter(|_| self.move_count < MOVES);
        let Some([line, room @ ..]) = room else {
            thread.quietly(|| self.clear());
            return None;
        };
        line.head = Move {
            id,
            fingerprint: proof.fingerprint,
            sp: now.sp,
            bp: proof.bp,
            ip: now.ip as u32,
            kept: kept as u16,
            added: added as u16,
            next: Default::default(),
        };
        room.iter_mut().zip(groups.skip(kept)).for_each(|(line, group)| line.group = group);
        (self.last_line, self.move_count) = (first + added, self.move_count + 1);

        let link = Link { place: (first * LINE_BYTES) as Place, low_sp: now.sp as u32 };
        if self.links.must_grow() {
            thread.quietly(|| self.links.insert(key, link));
        } else {
            self.links.insert(key, link);
        }
        Some(link)
    }

    /// Call it inside [`Thread::quietly`].
    pub fn clear(&mut self) {
        (self.last_line, self.move_count) = (0, 0);
        self.start_from_nothing();
        self.links.clear();
    }
}
