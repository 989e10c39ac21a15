//! A live block's history of reallocations, in the four bytes that the table of blocks has for it.

use super::tally::TallyId;

/// The tally that allocated a block which has been reallocated since, and how many of those steps made it larger.
///
/// ```text
///   0                                  never reallocated
///   0 | tally + 1: 23 bits | steps: 8  usual
///   1 | steps: 31 bits                 the tally or the steps did not fit, so the first tally is forgotten
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Chain(u32);

const STEP_BITS: u32 = 8;
const ONLY_STEPS: u32 = 1 << 31;

impl Chain {
    fn new(first: Option<TallyId>, steps: u32) -> Self {
        match first {
            Some(TallyId(id)) if id < (ONLY_STEPS >> STEP_BITS) - 1 && steps >> STEP_BITS == 0 => {
                Self((id + 1) << STEP_BITS | steps)
            }
            _ => Self(ONLY_STEPS | steps.min(!ONLY_STEPS)),
        }
    }

    /// The chain after one more reallocation of a block that `holder` has held until now, if that is known.
    pub(super) fn extended(self, holder: Option<TallyId>, has_grown: bool) -> Self {
        let first = if self == Self::default() { holder } else { self.first() };
        Self::new(first, self.steps() + u32::from(has_grown))
    }

    pub fn steps(self) -> u32 {
        if self.0 & ONLY_STEPS == 0 { self.0 % (1 << STEP_BITS) } else { self.0 & !ONLY_STEPS }
    }

    pub fn first(self) -> Option<TallyId> {
        (self.0 >> STEP_BITS).checked_sub(1).filter(|_| self.0 & ONLY_STEPS == 0).map(TallyId)
    }
}

#[test]
fn a_chain_keeps_its_steps_even_when_it_forgets_its_tally() {
    for (id, kept_for) in [(0, 255), (8_388_606, 255), (8_388_607, 0), (u32::MAX, 0)] {
        let mut chain = Chain::default();
        for step in 1..1000 {
            let holder = TallyId(if step == 1 { id } else { 5 });
            chain = chain.extended(Some(holder), true).extended(Some(TallyId(6)), false);
            assert_eq!((chain.steps(), chain.first()), (step, (step <= kept_for).then_some(TallyId(id))));
        }
    }
}
