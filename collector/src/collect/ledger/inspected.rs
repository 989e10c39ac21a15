//! What `--inspect` asks of the ledger while it counts.

use super::{AccountId, Ledger, TallyId};
use crate::collect::event::{Address, ProcessId, RawStack, ThreadId};

impl Ledger {
    /// The tally that has a live block, and how many of the block's bytes count there.
    pub fn holder_of(&mut self, process: ProcessId, address: Address) -> Option<(TallyId, u64)> {
        let blocks = self.blocks.get_mut(process.0 as usize)?;
        let block = blocks.remove(address)?;
        blocks.insert(address, block, ThreadId(0), self.runs);
        Some((block.tally, block.bytes))
    }

    pub fn account_of(&self, tally: TallyId) -> AccountId {
        self.accounts.tallies[tally.0 as usize].account
    }

    pub fn stack_of(&self, tally: TallyId) -> RawStack {
        self.accounts.tallies[tally.0 as usize].stack
    }

    /// In the order of the account's sites.
    pub fn tallies_of(&self, account: AccountId) -> &[TallyId] {
        self.accounts.accounts.get(account.0 as usize).map_or(&[], |account| &account.tallies)
    }

    /// It changes whenever the account's peak rises.
    pub fn peak_number(&self, account: AccountId) -> u64 {
        self.accounts.accounts.get(account.0 as usize).map_or(0, |account| account.level.peak_number)
    }

    pub fn is_closed(&self, account: AccountId) -> bool {
        self.accounts.accounts.get(account.0 as usize).is_some_and(|account| account.leaks.is_some())
    }
}
