//! Follows each block that a `measure` allocates until it is freed, on whichever thread.
//!
//! A measurement has an `account`, a thread's `scope` says which accounts its calls go to, and
//! `claims` tie blocks to accounts. `ledger` holds the rules. All this runs inside the allocator, so
//! it never panics and has memory of its own.

mod account;
mod claims;
mod ledger;
mod lock;
mod map;
pub mod scope;

use std::num::NonZeroUsize;

pub use account::{AccountId, Site, Totals};
pub use ledger::{Reallocation, Ticket};
use lock::with_ledger;

use crate::hook;

/// `None` if there is no memory for another account.
pub fn open() -> Option<AccountId> {
    lock::prepare_for_forks();
    with_ledger(|ledger| ledger.open())?
}

pub fn close(id: AccountId) {
    with_ledger(|ledger| ledger.close(id));
}

pub fn totals(id: AccountId) -> Option<Totals> {
    with_ledger(|ledger| Some(ledger.account(id)?.totals))?
}

/// An open account's figures at one instant. This allocates.
pub fn statement(id: AccountId) -> Option<(Totals, Vec<Site>)> {
    let mut sites = Vec::new();
    loop {
        // Nothing may allocate under the lock, so room is made between attempts.
        let attempt = with_ledger(|ledger| {
            let account = ledger.account(id)?;
            if account.site_count() > sites.capacity() {
                return Some(Err(account.site_count()));
            }
            account.sites().for_each(|site| sites.push(site));
            Some(Ok(account.totals))
        });
        match attempt?? {
            Ok(totals) => return Some((totals, sites)),
            Err(count) => sites.reserve(count),
        }
    }
}

/// `pointer` is `None` if the allocation failed.
#[inline(never)]
pub fn allocated(pointer: Option<NonZeroUsize>, size: usize) {
    scope::with_current(|scope| {
        if let Some(scope) = scope {
            hook::with_stack(|stack| _ = with_ledger(|ledger| ledger.allocated(scope, stack, pointer, size)));
        }
    });
}

#[inline(always)]
pub fn freeing(is_measured: bool, pointer: usize, size: usize) {
    #[inline(never)]
    fn record(pointer: usize, size: usize) {
        scope::with_current(|scope| {
            if scope.is_some() || claims::may_exist(pointer as u64) {
                with_ledger(|ledger| ledger.freeing(scope.map(|scope| &**scope), pointer, size));
            }
        });
    }
    if is_measured || claims::may_exist(pointer as u64) {
        record(pointer, size);
    }
}

#[inline(always)]
pub fn reallocating(old: usize) -> Option<Ticket> {
    if claims::may_exist(old as u64) { with_ledger(|ledger| ledger.reallocating(old)) } else { None }
}

#[inline(never)]
pub fn reallocated(call: Reallocation) {
    scope::with_current(|scope| match scope {
        Some(scope) => {
            hook::with_stack(|stack| _ = with_ledger(|ledger| ledger.reallocated(Some(scope), stack, call)));
        }
        None if call.ticket.is_some() => _ = with_ledger(|ledger| ledger.reallocated(None, None, call)),
        None => {}
    });
}
