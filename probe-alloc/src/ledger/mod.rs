//! Follows each block that a `measure` allocates until it is freed, on whichever thread.
//!
//! A measurement has an `account`, a thread's `scope` says which accounts its calls go to, and
//! `claims` tie blocks to accounts. `books` holds the rules. All this runs inside the allocator, so
//! it never panics and has memory of its own.

mod account;
mod books;
mod claims;
mod lock;
mod map;
#[cfg_attr(traced, path = "traced.rs")]
#[cfg_attr(not(traced), path = "untraced.rs")]
mod platform;
pub mod scope;

pub use account::{AccountId, Site, Totals};
pub use books::{Reallocation, Ticket};
use lock::with_books;
pub use platform::HAS_STACKS;

/// `None` if there is no memory for another account.
pub fn open() -> Option<AccountId> {
    lock::prepare_for_forks();
    with_books(|books| books.open())?
}

pub fn close(id: AccountId) {
    with_books(|books| books.close(id));
}

pub fn totals(id: AccountId) -> Option<Totals> {
    with_books(|books| Some(books.account(id)?.totals))?
}

/// An open account's figures at one instant. This allocates.
pub fn statement(id: AccountId) -> Option<(Totals, Vec<Site>)> {
    let mut sites = Vec::new();
    loop {
        // Nothing may allocate under the lock, so room is made between attempts.
        let attempt = with_books(|books| {
            let account = books.account(id)?;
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

/// `pointer` is 0 if the allocation failed.
#[inline(never)]
pub fn allocated(pointer: usize, size: usize) {
    scope::with_current(|scope| {
        if let Some(scope) = scope {
            platform::with_stack(|stack| {
                _ = with_books(|books| books.allocated(scope, stack, pointer, size))
            });
        }
    });
}

#[inline(always)]
pub fn freeing(is_measured: bool, pointer: usize, size: usize) {
    #[inline(never)]
    fn record(pointer: usize, size: usize) {
        scope::with_current(|scope| {
            if scope.is_some() || claims::may_exist(pointer as u64) {
                with_books(|books| books.freeing(scope.map(|scope| &**scope), pointer, size));
            }
        });
    }
    if is_measured || claims::may_exist(pointer as u64) {
        record(pointer, size);
    }
}

#[inline(always)]
pub fn reallocating(old: usize) -> Ticket {
    if claims::may_exist(old as u64) {
        with_books(|books| books.reallocating(old)).unwrap_or(Ticket::NONE)
    } else {
        Ticket::NONE
    }
}

#[inline(never)]
pub fn reallocated(call: Reallocation) {
    scope::with_current(|scope| match scope {
        Some(scope) => {
            platform::with_stack(|stack| _ = with_books(|books| books.reallocated(Some(scope), stack, call)));
        }
        None if call.ticket.0 != 0 => _ = with_books(|books| books.reallocated(None, None, call)),
        None => {}
    });
}
