//! Which stack follows which. Programs repeat themselves, so the next stack can mostly be guessed,
//! and proving a guess costs far less than a walk.
//!
//! A move leads from one stack to the next. It holds the new stack's id, and the checks by which
//! its proof differs from the old one's. Moves lie in the order in which they were first made, and
//! the likely next one is fetched into the cache while the program runs.

use super::Registers;
use super::checks::{Check, first_change, first_change_in};
use super::trail::{MAX_CHECKS, Proof};
use crate::trace::sys;
use crate::trace::table::Table;
use crate::trace::thread::Thread;
use crate::trace::wire::mix;

/// When either runs out, all moves are forgotten. These take 10 MiB, and their index 8 more.
const MOVES: usize = 1 << 16;
const GROUPS: usize = 3 << 15;

/// The checks that fill one cache line. The innermost is repeated if there are too few.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Group([Check; GROUP]);
const GROUP: usize = 4;

/// If this many guesses fail before as many hold, the program's order is too random to be worth
/// learning. The next `REST` stacks are then only walked.
const TRIAL: u64 = 1024;
const REST: u64 = 16 * TRIAL;

/// Where a move is kept, and enough of its stack pointer to pass over most wrong guesses.
#[derive(Clone, Copy, Default)]
struct Link {
    first_group: u32,
    index: u16,
    tag: u16,
}

#[inline(always)]
fn tag_of(sp: u64) -> u16 {
    (sp >> 3) as u16 | 1
}

/// It fills one cache line. The move at index 0 stands for no stack at all.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Move {
    id: u64,
    fingerprint: u64,
    sp: u64,
    /// 0 if the stack does not depend on it.
    bp: u64,
    /// Every walk starts in this core's own code, which is smaller than 4 GiB.
    ip: u32,
    /// How many of the old stack's checks stay, and how many groups are added.
    kept: u16,
    added: u16,
    /// Moves that came after this one, the latest to be learnt first.
    next: [Link; 3],
}

/// All zeros is empty.
pub struct Habits {
    moves: [Move; MOVES],
    groups: [Group; GROUPS],
    /// The checks that prove the stack to which `latest` led.
    proof: [Check; MAX_CHECKS + GROUP],
    latest: u16,
    last_index: u16,
    groups_used: usize,
    /// Since the trial began. The misses count on through the rest.
    hits: u64,
    misses: u64,
    /// By the fingerprints of both stacks.
    links: Table<Link>,
}

impl Habits {
    /// The id of the stack of the running function whose registers are given, if it can be guessed.
    #[inline(always)]
    pub fn guess(&mut self, now: Registers) -> Option<u64> {
        let next = &self.moves[usize::from(self.latest)].next;
        let link = *next.iter().find(|link| link.tag == tag_of(now.sp) && self.leads_to(link, now))?;
        self.hits += 1;
        Some(self.make(link))
    }

    #[inline(always)]
    fn leads_to(&self, link: &Link, now: Registers) -> bool {
        let guess = &self.moves[usize::from(link.index)];
        (guess.sp, guess.ip) == (now.sp, now.ip as u32)
            && (guess.bp == 0) | (guess.bp == now.bp)
            // SAFETY: `add` has held the counts against the arrays. The added checks and then the
            // kept ones are those of a walk that started from the same registers.
            && unsafe {
                let added = self.groups.get_unchecked(link.first_group as usize..);
                let mut added = added.get_unchecked(..guess.added.into()).iter().rev();
                added.all(|group| first_change_in(&group.0) == 0)
                    && first_change(self.proof.get_unchecked(..guess.kept.into())) == 0
            }
    }

    /// Returns the new stack's id.
    #[inline(always)]
    fn make(&mut self, link: Link) -> u64 {
        let made = &self.moves[usize::from(link.index)];
        let [likely, other, _] = &made.next;
        let groups = self.groups.as_ptr().wrapping_add(likely.first_group as usize);
        sys::prefetch(&raw const self.moves[usize::from(likely.index)]);
        sys::prefetch(&raw const self.moves[usize::from(other.index)]);
        (0..3).for_each(|index| sys::prefetch(groups.wrapping_add(index)));

        for index in 0..usize::from(made.added) {
            // SAFETY: `add` has held the counts against the arrays. The empty assembly keeps the
            // loop from becoming a call to `memcpy`, which costs more than the usual group or two.
            unsafe {
                let to = self.proof.as_mut_ptr().add(usize::from(made.kept) + GROUP * index);
                to.cast::<[Check; GROUP]>()
                    .write(self.groups.get_unchecked(link.first_group as usize + index).0);
                std::arch::asm!("", options(nomem, nostack, preserves_flags));
            }
        }
        self.latest = link.index;
        made.id
    }

    /// Takes note of a stack that had to be walked. Returns true only for one that it has seen before.
    #[inline(always)]
    pub fn learn(&mut self, thread: &Thread, now: Registers, id: u64, proof: Proof) -> bool {
        if self.is_resting() {
            return false;
        }
        let latest = &self.moves[usize::from(self.latest)];
        let key = mix(latest.fingerprint.rotate_left(32), proof.fingerprint) | 1 << 63;
        let known = self.links.get(key);
        if let Some(link) = known.or_else(|| self.add(thread, key, now, id, proof)) {
            let next = &mut self.moves[usize::from(self.latest)].next;
            *next = [link, next[0], next[1]];
            self.make(link);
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
            (self.latest, self.moves[0].next) = Default::default();
        }
        self.misses >= TRIAL
    }

    #[inline(never)]
    fn add(&mut self, thread: &Thread, key: u64, now: Registers, id: u64, proof: Proof) -> Option<Link> {
        let latest = &self.moves[usize::from(self.latest)];
        let before = self.proof.iter().take(usize::from(latest.kept) + GROUP * usize::from(latest.added));
        let kept = before.zip(proof.checks).take_while(|(before, now)| before == now).count();
        let added = proof.checks.get(kept..).filter(|_| proof.checks.len() <= MAX_CHECKS)?.chunks(GROUP);
        let (first_group, count) = (self.groups_used, added.len());
        let room = self.groups.get_mut(first_group..first_group + count);
        let Some((room, index)) = room.zip(self.last_index.checked_add(1)) else {
            thread.quietly(|| self.clear());
            return None;
        };
        for (group, checks) in room.iter_mut().zip(added) {
            group.0 = std::array::from_fn(|index| checks[index.min(checks.len() - 1)]);
        }
        (self.last_index, self.groups_used) = (index, first_group + count);
        self.moves[usize::from(index)] = Move {
            id,
            fingerprint: proof.fingerprint,
            sp: now.sp,
            bp: proof.bp,
            ip: now.ip as u32,
            kept: kept as u16,
            added: count as u16,
            next: Default::default(),
        };
        let link = Link { first_group: first_group as u32, index, tag: tag_of(now.sp) };
        if self.links.must_grow() {
            thread.quietly(|| self.links.insert(key, link));
        } else {
            self.links.insert(key, link);
        }
        Some(link)
    }

    /// Call it inside [`Thread::quietly`].
    pub fn clear(&mut self) {
        (self.latest, self.last_index, self.groups_used) = (0, 0, 0);
        self.moves[0].next = Default::default();
        self.links.clear();
    }
}
