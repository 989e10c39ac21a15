//! The rule by which an ordinary frame finds its caller, worked out once for each return address.
//!
//! ```text
//!   higher   | caller's frame  |
//!   cfa ---> |-----------------|     cfa = (sp or fp) + cfa_offset
//!            | return address  |     caller's ip = [cfa + return_offset]
//!            | saved fp        |     caller's fp = [cfa + fp_offset], or fp if it is not saved
//!            | locals          |     caller's sp = cfa
//!   sp ----> |-----------------|
//! ```

use std::hint::select_unpredictable as select;
use std::ops::Range;

use super::dwarf::{Cfa, Row, Saved};
use crate::recorder::arch::dwarf::{FP, RETURN_ADDRESS, SP};
use crate::recorder::arch::{Registers, code_address, read_word};

/// Why a frame's rule leads to no caller.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stop {
    /// The frame's code has no unwind table.
    NoTable,
    Outermost,
    /// The frame needs more than a [`Rule`] can express.
    NeedsGeneral,
    /// The frame is the one that `makecontext` puts below a coroutine.
    ContextEnd,
}

/// A rule packed into one word, which can be followed without a branch. All zeros is [`Stop::NoTable`].
///
/// ```text
///   63       48 47           32   31        30         29    28 27         0
///  | fp_offset | return_offset | from fp | saves fp |   stop   | cfa_offset |
/// ```
#[derive(Clone, Copy)]
pub struct Rule(u64);

const FROM_FP: u64 = 1 << 31;
const SAVES_FP: u64 = 1 << 30;
const STOP_SHIFT: u32 = 28;
const CFA_OFFSET: u64 = (1 << STOP_SHIFT) - 1;

impl Rule {
    pub fn stop(reason: Stop) -> Self {
        Self((reason as u64) << STOP_SHIFT)
    }

    pub fn of(row: &Row) -> Self {
        if row.saved[RETURN_ADDRESS] == Saved::Undefined {
            return Self::stop(Stop::Outermost);
        }
        Self::of_ordinary(row).unwrap_or(Self::stop(Stop::NeedsGeneral))
    }

    fn of_ordinary(row: &Row) -> Option<Self> {
        let Cfa::Register { register: base @ (SP | FP), offset: cfa_offset } = row.cfa else { return None };
        let fits = (1..=CFA_OFFSET as i64).contains(&cfa_offset);
        (fits && !row.is_signal_frame && row.saved[SP] == Saved::Unchanged).then_some(())?;
        let within_frame = |saved| match saved {
            Saved::AtOffset(offset) if (-cfa_offset..=-8).contains(&offset) => i16::try_from(offset).ok(),
            _ => None,
        };
        let return_offset = within_frame(row.saved[RETURN_ADDRESS])?;
        // If the frame pointer is not saved, the return address is loaded in its place and then ignored.
        let (saves_fp, fp_offset) = match row.saved[FP] {
            Saved::Unchanged => (0, return_offset),
            saved => (SAVES_FP, within_frame(saved)?),
        };
        let flags = saves_fp | if base == FP { FROM_FP } else { 0 };
        Some(Self(
            u64::from(fp_offset as u16) << 48
                | u64::from(return_offset as u16) << 32
                | flags
                | cfa_offset as u64,
        ))
    }

    /// Why the rule leads to no caller, or `None` for an ordinary frame.
    pub fn reason_to_stop(self) -> Option<Stop> {
        [Stop::NoTable, Stop::Outermost, Stop::NeedsGeneral, Stop::ContextEnd]
            .into_iter()
            .find(|&reason| Self::stop(reason).0 == self.0)
    }

    #[inline(always)]
    pub fn is_from_fp(self) -> bool {
        self.0 & FROM_FP != 0
    }

    #[inline(always)]
    pub fn saves_fp(self) -> bool {
        self.0 & SAVES_FP != 0
    }

    #[inline(always)]
    pub fn return_slot(self, cfa: u64) -> u64 {
        cfa.wrapping_add_signed(((self.0 >> 32) as i16).into())
    }

    #[inline(always)]
    pub fn fp_slot(self, cfa: u64) -> u64 {
        cfa.wrapping_add_signed(self.0 as i64 >> 48)
    }

    /// The end of the frame that ends at `cfa`, from the lower of its two saved words on. A walk reads nothing
    /// else of a frame, and on a coroutine's stack each page that it asks about costs a system call.
    #[inline(always)]
    pub fn saved_part(self, cfa: u64) -> Range<u64> {
        self.return_slot(cfa).min(self.fp_slot(cfa))..cfa
    }

    /// The frame's size, if that is always the same and its last word is the return address.
    pub fn fixed_size(self) -> Option<u16> {
        let is_fixed = self.reason_to_stop().is_none() && !self.is_from_fp() && self.return_slot(8) == 0;
        u16::try_from(self.0 & CFA_OFFSET).ok().filter(|_| is_fixed)
    }

    /// The part of the frame, up to the CFA, that holds the saved return address and frame pointer. It is
    /// empty for a [`Stop`].
    #[inline(always)]
    pub fn slots(self, now: Registers) -> Range<u64> {
        let base = select(self.is_from_fp(), now.fp, now.sp);
        base..base.wrapping_add(self.0 & CFA_OFFSET)
    }

    /// The caller's registers, if this frame ends at or below `limit`. Unlike [`Self::caller`] it branches,
    /// which is quicker where most frames are of one kind.
    ///
    /// # Safety
    /// Everything from `now.sp` to `limit` is readable.
    #[inline(always)]
    pub unsafe fn caller_below(self, now: Registers, limit: u64) -> Option<Registers> {
        let step = |base: u64| {
            let cfa = base + (self.0 & CFA_OFFSET);
            // SAFETY: `of_ordinary` has seen to it that both words lie between `base` and `cfa`.
            (base < cfa && cfa <= limit).then(|| unsafe {
                let ip = code_address(read_word(self.return_slot(base) + (self.0 & CFA_OFFSET)));
                Registers { ip, sp: cfa, fp: select(self.saves_fp(), read_word(self.fp_slot(cfa)), now.fp) }
            })
        };
        if !self.is_from_fp() {
            step(now.sp)
        } else if (now.sp..limit).contains(&now.fp) {
            step(now.fp)
        } else {
            None
        }
    }

    /// # Safety
    /// [`Self::slots`] is not empty, and its [`Self::saved_part`] is readable.
    #[inline(always)]
    pub unsafe fn caller(self, now: Registers) -> Registers {
        let cfa = self.slots(now).end;
        // SAFETY: `of_ordinary` has seen to it that both words lie in that range.
        let (ip, fp) = unsafe { (read_word(self.return_slot(cfa)), read_word(self.fp_slot(cfa))) };
        Registers { ip: code_address(ip), sp: cfa, fp: select(self.saves_fp(), fp, now.fp) }
    }
}
