//! The accounts and their tallies, and the way from an event to its tally.

use rustc_hash::FxHashMap;

use super::account::Account;
use super::regions::RegionPath;
use super::tally::{AccountId, Tally, TallyId};
use crate::collect::event::RawStack;
use crate::support::arch::prefetch;

#[derive(Default)]
pub struct Accounts {
    pub accounts: Vec<Account>,
    pub tallies: Vec<Tally>,
    ids: FxHashMap<(AccountId, RawStack, RegionPath), TallyId>,
    /// How many times an account has been closed.
    pub closed: u32,
}

/// The item at `index`. If the list is too short, it is first filled up with defaults.
#[inline(always)]
pub fn grow_to<T: Default>(items: &mut Vec<T>, index: u32) -> &mut T {
    #[cold]
    fn grow<T: Default>(items: &mut Vec<T>, index: u32) -> &mut T {
        items.resize_with(index as usize + 1, T::default);
        &mut items[index as usize]
    }
    if (index as usize) < items.len() { &mut items[index as usize] } else { grow(items, index) }
}

impl Accounts {
    pub fn tally(&mut self, account: AccountId, stack: RawStack, regions: RegionPath) -> TallyId {
        let key = (account, stack, regions);
        self.ids.get(&key).copied().unwrap_or_else(|| {
            let id = self.add_tally(account, stack, regions);
            self.ids.insert(key, id);
            id
        })
    }

    /// Adds a tally that [`Self::tally`] will never return.
    pub fn add_tally(&mut self, account: AccountId, stack: RawStack, regions: RegionPath) -> TallyId {
        let id = TallyId(self.tallies.len() as u32);
        self.tallies.push(Tally::new(account, stack, regions));
        grow_to(&mut self.accounts, account.0).tallies.push(id);
        id
    }

    #[inline(always)]
    pub fn open(&mut self, tally: TallyId) -> (&mut Account, &mut Tally) {
        let tally = &mut self.tallies[tally.0 as usize];
        (&mut self.accounts[tally.account.0 as usize], tally)
    }

    #[inline(always)]
    pub fn prefetch(&self, tally: TallyId) {
        let start = self.tallies.as_ptr().wrapping_add(tally.0 as usize);
        [0, 64].into_iter().for_each(|offset| prefetch(start.wrapping_byte_add(offset)));
    }

    pub fn close(&mut self, account: AccountId) {
        grow_to(&mut self.accounts, account.0).close(&self.tallies);
        self.closed = self.closed.wrapping_add(1);
    }
}
