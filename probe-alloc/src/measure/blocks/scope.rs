//! Which accounts a thread's calls go to.

use std::cell::Cell;
use std::sync::Arc;

use super::account::AccountId;

/// A measurement, and those that it is nested in.
#[derive(Debug)]
pub struct Scope {
    pub account: AccountId,
    pub outer: Option<Arc<Scope>>,
}

impl Scope {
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
    struct Restore(*const Arc<Scope>);
    impl Drop for Restore {
        fn drop(&mut self) {
            CURRENT.set(self.0);
        }
    }
    let _restore = Restore(CURRENT.replace(scope.map_or(std::ptr::null(), std::ptr::from_ref)));
    work()
}
