//! The accounts and their tallies, and the way from an event to its tally.

use rustc_hash::FxHashMap;

use super::account::Account;
use super::own_peaks::{Kind, OwnPeaks};
use super::regions::RegionPath;
use super::tally::{AccountId, Tally, TallyId, grow_to};
use crate::collect::event::RawStack;
use crate::support::arch::prefetch;

/// Says which account the events on a stack belong to, and what kind of code the stack is.
pub type Owner<'a> = &'a mut dyn FnMut(RawStack) -> (AccountId, Kind);

#[derive(Default)]
pub struct Accounts {
    pub accounts: Vec<Account>,
    pub tallies: Vec<Tally>,
    /// `None` unless they were asked for.
    pub own_peaks: Option<OwnPeaks>,
    ids: FxHashMap<(AccountId, RawStack, RegionPath), TallyId>,
    /// How many times an account has been closed.
    pub closed: u32,
}

impl Accounts {
    pub fn tally(
        &mut self,
        (account, kind): (AccountId, Kind),
        stack: RawStack,
        regions: RegionPath,
    ) -> TallyId {
        let key = (account, stack, regions);
        self.ids.get(&key).copied().unwrap_or_else(|| {
            let id = self.add_tally((account, kind), stack, regions);
            self.ids.insert(key, id);
            id
        })
    }

    /// Adds a tally that [`Self::tally`] will never return.
    pub fn add_tally(
        &mut self,
        (account, kind): (AccountId, Kind),
        stack: RawStack,
        regions: RegionPath,
    ) -> TallyId {
        let id = TallyId(self.tallies.len() as u32);
        self.tallies.push(Tally::new(account, stack, regions));
        self.own_peaks.iter_mut().for_each(|peaks| peaks.add_tally(account, kind));
        grow_to(&mut self.accounts, account.0).tallies.push(id);
        id
    }

    #[inline(always)]
    pub fn open(&mut self, tally: TallyId) -> (&mut Account, &mut Tally) {
        let tally = &mut self.tallies[tally.0 as usize];
        (&mut self.accounts[tally.account.0 as usize], tally)
    }

    /// Tells the own peaks that a tally's live bytes change. A wrapping negative number subtracts.
    #[inline(always)]
    pub fn change_own_peaks(&mut self, tally: TallyId, bytes: u64) {
        if let Some(peaks) = &mut self.own_peaks {
            peaks.change(tally, bytes);
        }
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
