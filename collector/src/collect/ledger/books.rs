//! The accounts and their tallies, and the way from an event to its tally.

use rustc_hash::FxHashMap;

use super::account::{Account, AccountId, Tally};
use super::regions::RegionPath;
use crate::collect::event::{RawStack, ThreadId};

#[derive(Default)]
pub struct Books {
    pub accounts: Vec<Account>,
    pub tallies: Vec<Tally>,
    ids: FxHashMap<(AccountId, RawStack, RegionPath), u32>,
    /// By stack: the thread and regions that last used it, and their tally. This spares the lookup
    /// above and the question of whose event it is.
    recent: Vec<Option<(ThreadId, RegionPath, u32)>>,
}

#[inline(always)]
pub fn grow_to<T: Default>(items: &mut Vec<T>, index: u32) -> &mut T {
    #[cold]
    fn grow<T: Default>(items: &mut Vec<T>, index: u32) -> &mut T {
        items.resize_with(index as usize + 1, T::default);
        &mut items[index as usize]
    }
    if (index as usize) < items.len() { &mut items[index as usize] } else { grow(items, index) }
}

impl Books {
    #[inline(always)]
    pub fn tally_for(
        &mut self,
        thread: ThreadId,
        stack: RawStack,
        path: RegionPath,
        owner: impl FnOnce() -> AccountId,
    ) -> u32 {
        match self.recent.get(stack.0 as usize) {
            Some(&Some((by, within, tally))) if by == thread && within == path => tally,
            _ => {
                std::hint::cold_path();
                let tally = self.tally(owner(), stack, path);
                *grow_to(&mut self.recent, stack.0) = Some((thread, path, tally));
                tally
            }
        }
    }

    #[inline(never)]
    pub fn tally(&mut self, account: AccountId, stack: RawStack, path: RegionPath) -> u32 {
        *self.ids.entry((account, stack, path)).or_insert_with(|| {
            let id = self.tallies.len() as u32;
            self.tallies.push(Tally::new(account, stack, path));
            grow_to(&mut self.accounts, account.0).tallies.push(id);
            id
        })
    }

    #[inline(always)]
    pub fn open(&mut self, tally: u32) -> (&mut Account, &mut Tally) {
        let tally = &mut self.tallies[tally as usize];
        (&mut self.accounts[tally.account.0 as usize], tally)
    }
}
