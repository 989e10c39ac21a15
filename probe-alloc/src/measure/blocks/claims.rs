//! Which measurements a live block counts for.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use super::account::{AccountId, SiteKey};
use super::map::{Map, hash};

/// One measurement's share of one block.
#[derive(Clone, Copy)]
pub struct Claim {
    pub account: AccountId,
    pub site: Option<SiteKey>,
    pub bytes: usize,
    /// The size that the block reached outside the measurement. Only what exceeds it counts.
    pub base: usize,
    /// The block may be a runtime's record of a task, which a worker frees soon after it is joined.
    pub is_task: bool,
}

const FILTER_BITS: u32 = 18;

/// Counts the claims by a hash of their address, so that other threads' frees seldom need the lock.
static FILTER: [AtomicU32; 1 << FILTER_BITS] = [const { AtomicU32::new(0) }; 1 << FILTER_BITS];

#[inline(always)]
fn filter(address: u64) -> &'static AtomicU32 {
    &FILTER[hash(address, FILTER_BITS)]
}

/// False if the block has no claim. A thread gets a block only after it was claimed, so relaxed loads do.
#[inline(always)]
pub fn may_exist(address: u64) -> bool {
    filter(address).load(Relaxed) != 0
}

/// All claims, by the address of their block. There must be only one of these, as `FILTER` is global.
pub struct Claims(Map<Claim>);

impl Claims {
    pub const fn new() -> Self {
        Self(Map::new())
    }

    /// Returns false if there is no memory for the claim. That cannot happen straight after a [`Self::take`].
    pub fn add(&mut self, address: u64, claim: Claim) -> bool {
        let is_added = self.0.insert(address, claim);
        filter(address).fetch_add(is_added.into(), Relaxed);
        is_added
    }

    /// Removes one claim on a block: this account's, or any.
    pub fn take(&mut self, address: u64, account: Option<AccountId>) -> Option<Claim> {
        let claim = self.0.remove(address, |claim| account.is_none_or(|id| id == claim.account))?;
        filter(address).fetch_sub(1, Relaxed);
        Some(claim)
    }

    pub fn move_all(&mut self, from: u64, to: u64) {
        while let Some(claim) = self.take(from, None) {
            self.add(to, claim);
        }
    }

    /// The number of slots, which is what a [`Self::sweep`] has to visit.
    pub fn capacity(&self) -> usize {
        self.0.capacity()
    }

    /// Drops the claims of closed accounts, and the table's memory if none is left.
    pub fn sweep(&mut self, mut is_open: impl FnMut(AccountId) -> bool) {
        self.0.retain(|address, claim| {
            is_open(claim.account) || {
                filter(address).fetch_sub(1, Relaxed);
                false
            }
        });
        if self.0.len() == 0 {
            self.0 = Map::new();
        }
    }
}
