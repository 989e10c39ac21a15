//! The usual case of `calls`, in a third of the instructions: a thread allocates and frees within one
//! account, at stacks that it has used before, and no region or `untracked` is in play.

use super::blocks::{Blocks, LiveBlock};
use super::level::Level;
use super::older_blocks;
use super::tally::{AccountId, Tally, TallyId};
use crate::collect::event::{Call, NumberedStack, RawStack};

/// No block was made by this operation, since they are numbered from 1.
const NEVER: u64 = 0;

/// A thread's tallies, found by the numbers that it gives its stacks. The numbers are consecutive, so two
/// stacks rarely share a slot.
#[derive(Default)]
pub struct NumberedTallies {
    /// The length is 0 or a power of two.
    slots: Vec<(RawStack, TallyId)>,
    /// The account of the tally that was added last.
    pub account: Option<AccountId>,
}

impl NumberedTallies {
    #[inline(always)]
    pub fn get(&self, NumberedStack { stack, number }: NumberedStack) -> Option<TallyId> {
        let &(found, tally) = self.slots.get(number as usize & self.slots.len().wrapping_sub(1))?;
        (found == stack).then_some(tally)
    }

    /// `known` is how many stacks the thread has used. It bounds the table, because a thread that takes over
    /// another's stream starts at a high number.
    pub fn insert(&mut self, numbered: NumberedStack, tally: TallyId, known: usize) {
        let entry = (numbered.stack, tally);
        if self.slots.len() < (numbered.number as usize + 1).min(4 * known) {
            // Doubling by a copy leaves each entry in the slot of its number. The second copy does no harm.
            self.slots = if self.slots.is_empty() { vec![entry; 8] } else { self.slots.repeat(2) };
        }
        let index = numbered.number as usize & self.slots.len().wrapping_sub(1);
        self.slots.get_mut(index).into_iter().for_each(|slot| *slot = entry);
    }
}

/// Counts calls until one is not of the usual kind, and leaves that one in `calls`. The parts of the ledger
/// come as separate arguments and the loop calls nothing, so that the compiler can keep them in registers.
#[inline(never)]
pub fn count(
    calls: &mut (impl Iterator<Item = Call> + Clone),
    (numbered, account_id): (&NumberedTallies, AccountId),
    latest_block: &mut Option<(TallyId, u64)>,
    blocks: &mut Blocks,
    account: &mut Level,
    tallies: &mut [Tally],
    mut change_own_peaks: impl FnMut(TallyId, u64),
) {
    // Once the compiler knows that no table is empty, it drops their bounds checks from the loop.
    let has_tables = !numbered.slots.is_empty() && blocks.live.has_buckets();
    if !has_tables || !account.is_within_step() {
        return;
    }
    // Within one account, the operation that made a block tells it from all others.
    let is_own = |id: TallyId| tallies.get(id.0 as usize).is_some_and(|tally| tally.account == account_id);
    let mut latest = latest_block.filter(|&(id, _)| is_own(id)).unwrap_or((TallyId(0), NEVER));
    let (mut level, mut allocations) = (*account, 0);
    let mut rest = calls.clone();
    *calls = loop {
        let from_here = rest.clone();
        if !level.has_quick_room() {
            break from_here;
        }
        match rest.next() {
            None => break rest,
            Some(Call::Release(release)) if older_blocks::is_of_new_block(release, blocks) => {}
            Some(Call::Release(_) | Call::Realloc { .. }) => break from_here,
            Some(Call::Free { address }) => {
                let tallies = &mut *tallies;
                let removed = blocks
                    .live
                    .remove_with(address, move |block| Some((block, own(tallies, block.tally, account_id)?)));
                let Some((block, tally)) = removed else { break from_here };
                blocks.recent.add(address, block.tally);
                tally.count_free(level.operations - block.born, latest.1 == block.born);
                level.quick_subtract(tally, block.bytes);
                change_own_peaks(block.tally, block.bytes.wrapping_neg());
            }
            Some(Call::Alloc { stack, block }) => {
                let Some(id) = numbered.get(stack) else { break from_here };
                let Some(tally) = tallies.get_mut(id.0 as usize) else { break from_here };
                if tally.account != account_id {
                    break from_here;
                }
                let born = level.operations + 1;
                let listed = LiveBlock { bytes: block.size, born, tally: id, ..LiveBlock::default() };
                if !blocks.live.try_insert(block.address, listed) {
                    break from_here;
                }
                allocations += 1;
                tally.count_allocation(block.size);
                level.quick_add(tally, block.size);
                change_own_peaks(id, block.size);
                latest = (id, born);
            }
            Some(Call::AllocAndFree { stack, block }) => {
                let Some(id) = numbered.get(stack) else { break from_here };
                let Some(tally) = tallies.get_mut(id.0 as usize) else { break from_here };
                if tally.account != account_id {
                    break from_here;
                }
                allocations += 1;
                blocks.recent.add(block.address, id);
                tally.count_allocation_and_free(block.size);
                level.quick_add_and_subtract(tally, block.size);
                change_own_peaks(id, block.size);
                change_own_peaks(id, block.size.wrapping_neg());
                latest.1 = NEVER;
            }
        }
    };
    (*account, blocks.allocations) = (level, blocks.allocations + allocations);
    if allocations > 0 {
        *latest_block = Some(latest).filter(|&(_, born)| born != NEVER);
    }
}

#[inline(always)]
fn own(tallies: &mut [Tally], id: TallyId, account: AccountId) -> Option<&mut Tally> {
    tallies.get_mut(id.0 as usize).filter(|tally| tally.account == account)
}
