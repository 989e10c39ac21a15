//! Stacks that keep coming back, recognized without any walking.
//!
//! The stack pointer alone nearly tells one call path from another. So a stack that recurs is
//! filed under it, with the checks that prove it. If they all hold, it is that stack again.

use super::checks::{Check, failed_check};
use super::{Registers, Walker};

const SETS: usize = 256;
const WAYS: usize = 2;
/// Deeper stacks are left to the walker.
const MAX_CHECKS: usize = 192;

#[derive(Clone, Copy)]
struct Entry {
    /// A stack pointer of 0 marks an empty entry.
    registers: Registers,
    id: u64,
    check_count: u32,
    needs_bp: bool,
}

struct Set {
    entries: [Entry; WAYS],
    /// The stack that last had to be walked. Only one that repeats is worth copying in.
    candidate: u64,
    /// The entry that was used last.
    latest: usize,
}

/// All zeros is empty.
pub struct Familiar {
    sets: [Set; SETS],
    is_in_use: bool,
    checks: [[[Check; MAX_CHECKS]; WAYS]; SETS],
}

#[inline(always)]
fn set_of(registers: Registers) -> usize {
    (registers.sp >> 4) as usize % SETS
}

impl Familiar {
    /// The id of the stack of the running function whose registers are given.
    #[inline(always)]
    pub fn recognize(&mut self, now: Registers) -> Option<u64> {
        let (set, checks) = (&mut self.sets[set_of(now)], &self.checks[set_of(now)]);
        for (way, (entry, checks)) in set.entries.iter().zip(checks).enumerate() {
            if now.continues_like(entry.registers, entry.needs_bp)
                && failed_check(checks.get(..entry.check_count as usize)?).is_none()
            {
                set.latest = way;
                return Some(entry.id);
            }
        }
        None
    }

    /// Takes note of the stack that `walker` has just walked from `now`.
    #[inline(always)]
    pub fn consider(&mut self, now: Registers, id: u64, walker: &Walker) {
        let set = &mut self.sets[set_of(now)];
        if std::mem::replace(&mut set.candidate, id) == id
            && let Some((checks, needs_bp)) = walker.proof()
            && let Some(room) = self.checks[set_of(now)][(set.latest + 1) % WAYS].get_mut(..checks.len())
        {
            room.copy_from_slice(checks);
            set.latest = (set.latest + 1) % WAYS;
            set.entries[set.latest] =
                Entry { registers: now, id, check_count: checks.len() as u32, needs_bp };
            self.is_in_use = true;
        }
    }

    pub fn clear(&mut self) {
        if std::mem::take(&mut self.is_in_use) {
            self.sets.iter_mut().flat_map(|set| &mut set.entries).for_each(|entry| entry.registers.sp = 0);
        }
    }
}
