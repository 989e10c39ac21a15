//! The rules by which allocator calls change the open accounts.

use std::num::NonZeroUsize;

use super::account::{Account, AccountId};
use super::claims::{Claim, Claims};
use super::map::Map;
use super::scope::{Caller, Scope};
use crate::hook::CallStack;

/// Tokio aligns each task to a cache line, and few other blocks ask for that.
const TASK_ALIGNMENT: usize = 64;

/// Stands in for a block's address while it is being reallocated, since another thread can be given
/// that address before the call returns. No block has such an address.
#[derive(Clone, Copy)]
pub struct Ticket(u64);

/// A finished call to `realloc`.
#[derive(Clone, Copy)]
pub struct Reallocation {
    /// `None` for a block without claims.
    pub ticket: Option<Ticket>,
    pub old: usize,
    pub old_size: usize,
    /// `None` if the call failed.
    pub pointer: Option<NonZeroUsize>,
    pub size: usize,
}

pub struct Ledger {
    accounts: Map<Account>,
    claims: Claims,
    /// At most this many claims belong to closed accounts.
    stale_claims: usize,
    /// The latest account id or ticket number.
    serial: u64,
}

impl Ledger {
    pub const fn new() -> Self {
        Self { accounts: Map::new(), claims: Claims::new(), stale_claims: 0, serial: 0 }
    }

    pub fn open(&mut self) -> Option<AccountId> {
        self.serial += 1;
        self.accounts.insert(self.serial, Account::new()).then_some(self.serial)
    }

    pub fn account(&mut self, id: AccountId) -> Option<&mut Account> {
        self.accounts.get(id)
    }

    pub fn close(&mut self, id: AccountId) {
        self.stale_claims += self.accounts.remove(id, |_| true).map_or(0, |account| account.claims);
        if self.accounts.len() == 0 || self.stale_claims > self.claims.capacity() / 4 {
            self.claims.sweep(|id| self.accounts.get(id).is_some());
            self.stale_claims = 0;
        }
    }

    /// `pointer` is `None` if the allocation failed.
    pub fn allocated(
        &mut self,
        caller: Caller,
        stack: Option<CallStack>,
        pointer: Option<NonZeroUsize>,
        size: usize,
        align: usize,
    ) {
        let is_task = align >= TASK_ALIGNMENT;
        for id in caller.accounts() {
            let Some(account) = self.accounts.get(id) else { continue };
            account.totals.stats.count_allocation(size);
            let site = account.note_call(stack, size);
            if let Some(pointer) = pointer {
                let new = Claim { account: id, site, bytes: size, base: 0, is_task };
                claim(&mut self.claims, account, pointer, new);
            }
        }
    }

    /// Marks the block at `pointer`, if there is one, as an async runtime's task.
    pub fn mark_task(&mut self, scope: &Scope, pointer: usize) {
        for id in scope.accounts() {
            let Some(account) = self.accounts.get(id) else { continue };
            if let Some(old) = self.claims.take(pointer as u64, Some(id)) {
                account.totals.tasks += usize::from(!old.is_task);
                self.claims.add(pointer as u64, Claim { is_task: true, ..old });
            }
        }
    }

    /// The call counts for the caller's accounts alone, but the block is gone for every account.
    pub fn freeing(&mut self, caller: Caller, stack: Option<CallStack>, pointer: usize, size: usize) {
        for id in caller.accounts() {
            if let Some(account) = self.accounts.get(id) {
                account.totals.stats.count_deallocation(size);
                account.note_free(stack);
            }
        }
        while let Some(old) = self.claims.take(pointer as u64, None) {
            if let Some(account) = self.accounts.get(old.account) {
                release_claim(account, old);
            }
        }
    }

    pub fn reallocating(&mut self, old: usize) -> Ticket {
        self.serial += 1;
        let ticket = Ticket(u64::MAX - self.serial);
        self.claims.move_all(old as u64, ticket.0);
        ticket
    }

    pub fn reallocated(&mut self, caller: Caller, stack: Option<CallStack>, call: Reallocation) {
        let Reallocation { ticket, old, old_size, pointer, size } = call;
        for id in caller.accounts() {
            let Some(account) = self.accounts.get(id) else { continue };
            account.totals.stats.count_reallocation(size, old_size);
            let site = account.note_call(stack, size.saturating_sub(old_size));
            if let Some(pointer) = pointer {
                let earlier = ticket.and_then(|ticket| self.claims.take(ticket.0, Some(id)));
                earlier.into_iter().for_each(|earlier| release_claim(account, earlier));
                let base = earlier.map_or(old_size, |earlier| earlier.base);
                let bytes = size.saturating_sub(base);
                let new = Claim { account: id, site, bytes, base, is_task: false };
                claim(&mut self.claims, account, pointer, new);
            }
        }
        let Some(ticket) = ticket else { return };
        let Some(pointer) = pointer else { return self.claims.move_all(ticket.0, old as u64) };
        // In accounts that do not count this call, the block's share can shrink but not grow.
        while let Some(earlier) = self.claims.take(ticket.0, None) {
            let Some(account) = self.accounts.get(earlier.account) else { continue };
            release_claim(account, earlier);
            let bytes = earlier.bytes.min(size.saturating_sub(earlier.base));
            let base = earlier.base.max(size - bytes);
            claim(&mut self.claims, account, pointer, Claim { bytes, base, ..earlier });
        }
    }
}

fn claim(claims: &mut Claims, account: &mut Account, pointer: NonZeroUsize, claim: Claim) {
    account.resize(claim.site, 0, claim.bytes);
    if claims.add(pointer.get() as u64, claim) {
        account.claims += 1;
        account.totals.tasks += usize::from(claim.is_task);
    } else {
        account.totals.has_lost_blocks = true;
    }
}

fn release_claim(account: &mut Account, claim: Claim) {
    account.resize(claim.site, claim.bytes, 0);
    account.claims = account.claims.saturating_sub(1);
    account.totals.tasks = account.totals.tasks.saturating_sub(claim.is_task.into());
}
