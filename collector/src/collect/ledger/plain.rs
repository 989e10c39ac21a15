//! The usual case of `calls`, in a third of the instructions: a thread allocates and frees within one
//! account, at stacks that it has used before, and no region or `untracked` is in play.

use super::account::Account;
use super::blocks::{Blocks, LiveBlock};
use super::tally::{AccountId, Tally, TallyId};
use crate::collect::event::{Call, NumberedStack, RawStack, ThreadId};

/// A thread's tallies by the numbers of their stacks. Those are dense, so two rarely share a slot.
#[derive(Default)]
pub struct NumberedTallies {
    /// None, or a power of two.
    slots: Vec<(RawStack, TallyId)>,
    /// The account of the latest to be added.
    pub account: Option<AccountId>,
}

impl NumberedTallies {
    #[inline(always)]
    pub fn get(&self, NumberedStack { stack, number }: NumberedStack) -> Option<TallyId> {
        let &(found, tally) = self.slots.get(number as usize & self.slots.len().wrapping_sub(1))?;
        (found == stack).then_some(tally)
    }

    /// The thread has used `known` stacks. A thread that takes over a stream starts at a high number.
    pub fn insert(&mut self, numbered: NumberedStack, tally: TallyId, known: usize) {
        let entry = (numbered.stack, tally);
        if self.slots.len() < (numbered.number as usize + 1).min(4 * known) {
            // The copies are right too, though no number leads to them.
            self.slots = if self.slots.is_empty() { vec![entry; 8] } else { self.slots.repeat(2) };
        }
        let index = numbered.number as usize & self.slots.len().wrapping_sub(1);
        self.slots.get_mut(index).into_iter().for_each(|slot| *slot = entry);
    }
}

/// What the loop needs of the thread.
pub struct Caller<'a> {
    pub id: ThreadId,
    pub run: u64,
    pub tallies: &'a NumberedTallies,
    pub latest: &'a mut Option<(TallyId, u64)>,
}

/// Counts calls until one is not of the usual kind, and leaves that. As separate arguments, the
/// parts are known not to overlap, which keeps them in registers.
#[inline(never)]
pub fn count(
    calls: &mut (impl Iterator<Item = Call> + Clone),
    caller: Caller,
    blocks: &mut Blocks,
    account_id: AccountId,
    account: &mut Account,
    tallies: &mut [Tally],
) {
    let (mut rest, mut latest) = (calls.clone(), *caller.latest);
    *calls = loop {
        let from_here = rest.clone();
        let Some(call) = rest.next() else { break rest };
        let id = match call {
            Call::Alloc { stack, .. } | Call::AllocAndFree { stack, .. } => caller.tallies.get(stack),
            Call::Free { address } => {
                let is_own = |block: &LiveBlock| {
                    tallies.get(block.tally.0 as usize).is_some_and(|tally| tally.account == account_id)
                };
                let Some(block) = blocks.live.remove_if(address, is_own) else { break from_here };
                let tally = &mut tallies[block.tally.0 as usize];
                blocks.recent.add(address, block.tally);
                account.subtract(tally, block.bytes);
                tally.count_free(account.tick() - block.born - 1, latest == Some(block.identity()));
                continue;
            }
        };
        let tally = id.and_then(|id| Some((id, tallies.get_mut(id.0 as usize)?)));
        let Some((id, tally)) = tally.filter(|(_, tally)| tally.account == account_id) else {
            break from_here;
        };
        blocks.allocations += 1;
        match call {
            Call::Alloc { block, .. } => {
                tally.count_allocation(block.size);
                account.add(tally, block.size);
                let listed =
                    LiveBlock { bytes: block.size, born: account.tick(), tally: id, ..LiveBlock::default() };
                blocks.insert(block.address, listed, caller.id, caller.run);
                latest = Some(listed.identity());
            }
            Call::AllocAndFree { block, .. } => {
                blocks.recent.add(block.address, id);
                tally.count_allocation_and_free(block.size);
                account.add_and_subtract(tally, block.size);
                latest = None;
            }
            Call::Free { .. } => {}
        }
    };
    *caller.latest = latest;
}
