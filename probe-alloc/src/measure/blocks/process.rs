//! The one account that every thread's calls go to, while a whole process is measured.

use std::cell::Cell;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::account::AccountId;
use crate::measure::on_drop::OnDrop;

/// The account's id, or 0. It is a `usize` because not every platform has atomics of 64 bits.
static ACCOUNT: AtomicUsize = AtomicUsize::new(0);

thread_local!(static IS_LEFT_OUT: Cell<bool> = const { Cell::new(false) });

pub fn set(account: Option<AccountId>) {
    ACCOUNT.store(account.unwrap_or(0) as usize, Release);
}

/// The account of the whole process, if there is one and this thread is not left out of it.
#[inline(always)]
pub fn account() -> Option<AccountId> {
    let account = ACCOUNT.load(Acquire);
    (account != 0 && !IS_LEFT_OUT.get()).then_some(account as AccountId)
}

/// Leaves this thread out until the result is dropped.
pub fn leave_out() -> impl Drop {
    let before = IS_LEFT_OUT.replace(true);
    OnDrop(move || IS_LEFT_OUT.set(before))
}
