//! Which accounts a thread's calls go to.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::account::AccountId;
use super::process;
use crate::measure::on_drop::OnDrop;

/// How many frees of a measurement get a call site. Only `assert_no_frees` shows those, and taking every
/// free's stack would double a measurement's cost.
const PLACED_FREES: usize = 256;

/// A measurement, and those that it is nested in.
#[derive(Debug)]
pub struct Scope {
    pub account: AccountId,
    outer: Option<Arc<Scope>>,
    placed_frees: AtomicUsize,
}

/// The accounts that one call goes to: those of its thread's scope, and that of the whole process.
#[derive(Clone, Copy)]
pub struct Caller<'a> {
    scope: Option<&'a Scope>,
    process: Option<AccountId>,
}

impl<'a> Caller<'a> {
    pub fn new(scope: Option<&'a Arc<Scope>>) -> Self {
        let scope = scope.map(|scope| &**scope);
        let is_in_scope = |account| scope.is_some_and(|scope| scope.accounts().any(|id| id == account));
        Self { scope, process: process::account().filter(|&account| !is_in_scope(account)) }
    }

    pub fn is_measured(self) -> bool {
        self.scope.is_some() || self.process.is_some()
    }

    pub fn accounts(self) -> impl Iterator<Item = AccountId> {
        self.scope.into_iter().flat_map(Scope::accounts).chain(self.process)
    }
}

impl Scope {
    pub fn new(account: AccountId, outer: Option<Arc<Self>>) -> Self {
        Self { account, outer, placed_frees: AtomicUsize::new(0) }
    }

    /// Whether the next free is among the first, which get a call site.
    pub fn places_next_free(&self) -> bool {
        self.placed_frees.load(Relaxed) < PLACED_FREES
            && self.placed_frees.fetch_add(1, Relaxed) < PLACED_FREES
    }

    pub fn accounts(&self) -> impl Iterator<Item = AccountId> {
        std::iter::successors(Some(self), |scope| scope.outer.as_deref()).map(|scope| scope.account)
    }
}

thread_local!(static CURRENT: Cell<*const Arc<Scope>> = const { Cell::new(std::ptr::null()) });

#[inline(always)]
pub fn with_current<T>(read: impl FnOnce(Option<&Arc<Scope>>) -> T) -> T {
    // SAFETY: the pointer is null, or borrowed by a call to `switch` that is further out on this stack.
    read(unsafe { CURRENT.get().as_ref() })
}

/// Runs `work` in `scope`, in place of the thread's current one.
#[inline(always)]
pub fn switch<T>(scope: Option<&Arc<Scope>>, work: impl FnOnce() -> T) -> T {
    let outer = CURRENT.replace(scope.map_or(std::ptr::null(), std::ptr::from_ref));
    let _restore = OnDrop(|| CURRENT.set(outer));
    work()
}
