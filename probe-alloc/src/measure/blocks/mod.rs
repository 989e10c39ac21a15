//! Follows each block that a `measure` allocates until it is freed, on whichever thread.
//!
//! Each measurement has an `account`. A thread's `scope` says which accounts its calls go to, in addition to
//! the one that may cover the whole `process`. `claims` tie blocks to accounts, and `ledger` holds the rules.
//! All this runs inside the allocator, so it never panics and takes its memory from elsewhere.

mod account;
mod claims;
mod ledger;
mod lock;
mod map;
pub mod process;
pub mod scope;

use std::num::NonZeroUsize;

pub use account::{AccountId, Site, Totals};
pub use ledger::{Reallocation, Ticket};
use lock::with_ledger;
use scope::{Caller, Scope};

use crate::hook;

/// Opens an account, or returns `None` if there is no memory for another.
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
pub fn snapshot(id: AccountId) -> Option<(Totals, Vec<Site>)> {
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
pub fn allocated(pointer: Option<NonZeroUsize>, size: usize, align: usize) {
    scope::with_current(|scope| {
        let caller = Caller::new(scope);
        if caller.is_measured() {
            hook::with_stack(|stack| _ = with_ledger(|it| it.allocated(caller, stack, pointer, size, align)));
        }
    });
}

pub fn mark_task(scope: &Scope, pointer: usize) {
    if pointer != 0 && claims::may_exist(pointer as u64) {
        with_ledger(|ledger| ledger.mark_task(scope, pointer));
    }
}

#[inline(always)]
pub fn freeing(is_measured: bool, pointer: usize, size: usize) {
    #[inline(never)]
    fn record(pointer: usize, size: usize) {
        scope::with_current(|scope| {
            let caller = Caller::new(scope);
            if scope.is_some_and(|scope| scope.places_next_free()) {
                hook::with_stack(|stack| _ = with_ledger(|it| it.freeing(caller, stack, pointer, size)));
            } else if scope.is_some() || claims::may_exist(pointer as u64) {
                with_ledger(|ledger| ledger.freeing(caller, None, pointer, size));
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
    scope::with_current(|scope| {
        let caller = Caller::new(scope);
        if caller.is_measured() {
            hook::with_stack(|stack| _ = with_ledger(|ledger| ledger.reallocated(caller, stack, call)));
        } else if call.ticket.is_some() {
            with_ledger(|ledger| ledger.reallocated(caller, None, call));
        }
    });
}
