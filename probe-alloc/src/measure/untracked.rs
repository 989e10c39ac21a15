//! Leaving work out: the user's set-up, and this crate's own bookkeeping.

use std::mem::ManuallyDrop;
use std::ops::Deref;

use super::blocks::{process, scope};
use super::counter;
use super::on_drop::OnDrop;
use crate::hook;
use crate::region::through_frame;

/// Runs `work`, such as a test's set-up, outside every running measurement and outside the profile.
///
/// It covers this thread only, and ends when `work` returns or panics. A measured block that `work`
/// frees is no longer retained, though the call is not counted.
///
/// ```
/// # #[global_allocator]
/// # static GLOBAL: probe_alloc::LockedAllocator<std::alloc::System> = probe_alloc::LockedAllocator::system();
/// let (_input, report) = probe_alloc::measure(|| probe_alloc::untracked(|| "x".repeat(1000)));
/// report.assert_no_allocations();
/// ```
pub fn untracked<T>(work: impl FnOnce() -> T) -> T {
    through_frame(untracked_frame, work)
}

/// Reports where `untracked` starts and ends. A tracer that hears only of allocator calls finds this function
/// on their stacks by its name, so it must not be inlined or renamed.
#[inline(never)]
fn untracked_frame(work: &mut dyn FnMut()) {
    hook::enter_untracked();
    let (_exit, _pause, _left_out) = (OnDrop(hook::exit_untracked), counter::pause(), process::leave_out());
    scope::switch(None, work);
}

/// A value that is made, cloned and dropped [`untracked`], wherever that happens.
pub struct Untracked<T>(ManuallyDrop<T>);

impl<T> Untracked<T> {
    pub fn new(make: impl FnOnce() -> T) -> Self {
        Self(ManuallyDrop::new(untracked(make)))
    }
}

impl<T> Deref for Untracked<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: Clone> Clone for Untracked<T> {
    fn clone(&self) -> Self {
        Self::new(|| T::clone(self))
    }
}

impl<T> Drop for Untracked<T> {
    fn drop(&mut self) {
        // SAFETY: this is `drop`, so the value is never used again.
        untracked(|| unsafe { ManuallyDrop::drop(&mut self.0) });
    }
}
