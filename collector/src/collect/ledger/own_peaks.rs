//! The peaks of parts of each account, such as the library's calls. [`Part`] says why they are needed.

use super::tally::{AccountId, TallyId, grow_to};
use crate::profile::Part;

const PARTS: usize = Part::ALL.len();

/// What kind of code a stack is.
#[derive(Clone, Copy, Debug, Default)]
pub struct Kind {
    pub is_library: bool,
    pub is_once: bool,
}

/// The live bytes of one part of one account.
#[derive(Clone, Copy, Default)]
struct Level {
    live: u64,
    peak: u64,
    /// How many times the peak has risen.
    peak_number: u64,
}

/// As with the whole account's peak, a tally saves what it holds just before that first changes after a peak.
#[derive(Clone, Copy, Default)]
struct Share {
    kind: Kind,
    account: u32,
    live: u64,
    /// For each part: the number of the peak, and what the tally held then.
    saved: [(u64, u64); PARTS],
}

#[derive(Clone, Default)]
pub struct OwnPeaks {
    /// Indexed by account.
    levels: Vec<[Level; PARTS]>,
    /// Indexed by tally.
    shares: Vec<Share>,
}

impl OwnPeaks {
    /// Call it for each new tally, in the order of their ids.
    pub fn add_tally(&mut self, account: AccountId, kind: Kind) {
        grow_to(&mut self.levels, account.0);
        self.shares.push(Share { kind, account: account.0, ..Share::default() });
    }

    pub fn kind(&self, tally: TallyId) -> Kind {
        self.shares[tally.0 as usize].kind
    }

    /// Adds to a tally's live bytes. A wrapping negative number subtracts.
    #[inline]
    pub fn change(&mut self, tally: TallyId, bytes: u64) {
        let share = &mut self.shares[tally.0 as usize];
        let levels = &mut self.levels[share.account as usize];
        for part in Part::ALL.into_iter().filter(|part| part.has(share.kind.is_library, share.kind.is_once)) {
            let (level, saved) = (&mut levels[part as usize], &mut share.saved[part as usize]);
            if saved.0 != level.peak_number {
                *saved = (level.peak_number, share.live);
            }
            level.live = level.live.wrapping_add(bytes);
            if level.live > level.peak {
                (level.peak, level.peak_number) = (level.live, level.peak_number + 1);
            }
        }
        share.live = share.live.wrapping_add(bytes);
    }

    /// What the tally held at the peak of each part.
    pub fn of(&self, tally: TallyId) -> [u64; PARTS] {
        let Share { kind, account, live, saved } = self.shares[tally.0 as usize];
        Part::ALL.map(|part| match saved[part as usize] {
            _ if !part.has(kind.is_library, kind.is_once) => 0,
            (number, held) if number == self.levels[account as usize][part as usize].peak_number => held,
            _ => live,
        })
    }
}
