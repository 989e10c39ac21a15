//! Each return address's rule, worked out once.

use super::Registers;
use super::cfi::{self, Rule, Step};
use crate::trace::mappings::{self, LineBuffer};
use crate::trace::sys::{self, read_word};
use crate::trace::table::{Glance, Table};
use crate::trace::thread::Thread;

/// A [`Rule`] in one word, which can be followed without a branch. All zeros is [`Step::Missing`].
///
/// ```text
///   63         48 47      35   34   33       32        31         0
///   | bp_offset  |          | End | Unusual | FromBp | end_offset |
/// ```
#[derive(Clone, Copy)]
pub struct Stride(u64);

const FROM_BP: u64 = 1 << 32;
const UNUSUAL: u64 = 1 << 33;
const END: u64 = 1 << 34;
/// Stands for a `bp_offset` of 0. The return address lies there, so it can always be read.
const NOT_SAVED: i16 = -8;

impl Stride {
    fn of(rule: Rule) -> Self {
        let step = match rule.step {
            Step::FromSp | Step::Missing => 0,
            Step::FromBp => FROM_BP,
            Step::Unusual => UNUSUAL,
            Step::End => END,
        };
        let bp_offset = if rule.bp_offset == 0 { NOT_SAVED } else { rule.bp_offset };
        Self((bp_offset as u64) << 48 | step | u64::from(rule.end_offset))
    }

    #[inline(always)]
    pub fn is_from_bp(self) -> bool {
        self.0 & FROM_BP != 0
    }

    #[inline(always)]
    pub fn saves_bp(self) -> bool {
        self.0 as i64 >> 48 != i64::from(NOT_SAVED)
    }

    /// Where a frame that ends at `end` keeps its caller's `rbp`, if it does.
    #[inline(always)]
    pub fn saved_bp_address(self, end: u64) -> u64 {
        end.wrapping_add_signed(self.0 as i64 >> 48)
    }

    /// The caller's registers, or `None` where [`Stride::obstacle`] is in the way.
    ///
    /// # Safety
    /// This is the stride of `now.ip`, and `now` describes a frame that is live.
    #[inline(always)]
    pub unsafe fn caller(self, now: Registers) -> Option<Registers> {
        use std::hint::select_unpredictable as select;
        let end = select(self.is_from_bp(), now.bp, now.sp).wrapping_add(self.0 & u64::from(u32::MAX));
        // SAFETY: the rule says that the frame keeps these two words there.
        (end > now.sp).then(|| unsafe {
            let bp = select(self.saves_bp(), read_word(self.saved_bp_address(end)), now.bp);
            Registers { ip: read_word(end - 8), sp: end, bp }
        })
    }

    /// Why a frame has no caller. One that ends below itself shows a switch of stacks.
    pub fn obstacle(self) -> Step {
        match self.0 & (FROM_BP | UNUSUAL | END) {
            0 => Step::Missing,
            END => Step::End,
            _ => Step::Unusual,
        }
    }
}

/// All zeros is empty.
pub struct Rules {
    known: Table<Stride>,
    /// The code ranges of this file and of libc, which outlive any call into this code.
    lasting: [(u64, u64); 2],
}

impl Rules {
    /// Finds most known rules at once.
    #[inline(always)]
    pub fn glance(&self) -> Option<Glance<'_, Stride>> {
        self.known.glance()
    }

    #[inline(never)]
    pub fn get(&mut self, return_address: u64, thread: &Thread, line: &mut LineBuffer) -> Stride {
        self.known.get(return_address).unwrap_or_else(|| self.learn(return_address, thread, line))
    }

    pub fn clear(&mut self) {
        self.known.clear();
    }

    #[cold]
    #[inline(never)]
    fn learn(&mut self, return_address: u64, thread: &Thread, line: &mut LineBuffer) -> Stride {
        if return_address == 0 {
            return Stride(0);
        }
        thread.quietly(|| {
            // Unless `dlclose` can be seen, other code might take the place of a library's.
            let rule = if crate::SEES_UNLOADS || self.is_lasting(return_address, line) {
                // The call is the instruction before; the one after may belong to another function.
                cfi::rule_at(return_address - 1)
            } else {
                Rule::only(Step::Unusual)
            };
            let stride = Stride::of(rule);
            self.known.insert(return_address, stride);
            stride
        })
    }

    /// Call it inside [`Thread::quietly`].
    pub fn is_lasting(&mut self, address: u64, line: &mut LineBuffer) -> bool {
        if self.lasting[0].1 == 0 {
            self.lasting = [cfi::rule_at as *const (), sys::getpid as *const ()]
                .map(|code| mappings::find(code as u64, line, |mapping| (mapping.start, mapping.end)))
                .map(|range| range.unwrap_or((1, 1)));
        }
        self.lasting.iter().any(|&(start, end)| (start..end).contains(&address))
    }
}
