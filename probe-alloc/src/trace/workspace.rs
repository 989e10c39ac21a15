//! The large per-thread state: an unwinder, and what each output knows of its stacks. Threads
//! take one from a pool and give it back, so memory follows the threads that are alive.

use std::ptr::{NonNull, null_mut};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, SeqCst};
use std::sync::atomic::{AtomicPtr, AtomicUsize, compiler_fence};

use super::mappings::LineBuffer;
use super::sys;
use super::table::Table;
use super::thread::Thread;
use super::unwind::{Habits, Walker};

/// All zeros is a new workspace.
pub struct Workspace {
    pub described: [Described; 2],
    pub line: LineBuffer,
    pub walker: Walker,
    /// Among stacks that the ring has been sent. Beside a probe's cost, a walk's does not matter.
    pub habits: Habits,
}

/// The stacks and modules that one output has been sent.
pub struct Described {
    /// What is listed here holds for this epoch only.
    pub epoch: u64,
    pub stacks: Table<()>,
    /// Start and end addresses.
    pub modules: [(u64, u64); 128],
    pub module_count: usize,
    /// The frames of the latest stack sent.
    pub frames: [u64; super::wire::MAX_FRAMES],
    pub depth: usize,
}

static POOL: [AtomicPtr<Workspace>; 1024] = [const { AtomicPtr::new(null_mut()) }; 1024];
/// No slot of the pool from here on has ever been filled.
static POOL_END: AtomicUsize = AtomicUsize::new(0);

#[cold]
fn acquire(thread: &Thread) -> Option<NonNull<Workspace>> {
    let mut pool = POOL.iter().take(POOL_END.load(Acquire));
    let pooled = pool.find_map(|slot| NonNull::new(slot.swap(null_mut(), AcqRel)));
    pooled.or_else(|| thread.quietly(|| sys::map_sparse(size_of::<Workspace>())).map(NonNull::cast))
}

/// A workspace for which the pool has no room is abandoned.
#[cold]
fn release(workspace: NonNull<Workspace>) {
    let put =
        |slot: &AtomicPtr<_>| slot.compare_exchange(null_mut(), workspace.as_ptr(), AcqRel, Relaxed).is_ok();
    if let Some(index) = POOL.iter().position(put) {
        POOL_END.fetch_max(index + 1, AcqRel);
    }
}

/// Runs `work` so that a signal handler sees all that was done before it, and nothing done after.
#[inline(always)]
fn lend<T>(mut workspace: NonNull<Workspace>, work: impl FnOnce(&mut Workspace) -> T) -> T {
    compiler_fence(SeqCst);
    // SAFETY: a workspace is in one place at a time, and the callers have just taken it from there.
    let result = work(unsafe { workspace.as_mut() });
    compiler_fence(SeqCst);
    result
}

/// Lends out the workspace that the thread keeps, if it has one and has not lent it already.
#[inline(always)]
pub fn with_kept_workspace<T>(thread: &Thread, work: impl FnOnce(&mut Workspace) -> T) -> Option<T> {
    let kept = thread.workspace.take()?;
    let result = lend(kept.cast(), work);
    thread.workspace.set(Some(kept));
    Some(result)
}

/// Lends out the thread's workspace. A signal handler that allocates meanwhile borrows another one.
#[inline(always)]
pub fn with_workspace<T>(thread: &Thread, work: impl FnOnce(&mut Workspace) -> T) -> Option<T> {
    let kept = thread.workspace.take();
    let workspace = kept.map(NonNull::cast).or_else(|| acquire(thread))?;
    let result = lend(workspace, work);
    if kept.is_some() || !thread.only_borrows.replace(true) {
        thread.workspace.set(Some(workspace.cast()));
    } else {
        release(workspace);
    }
    Some(result)
}

/// Gives an ending thread's workspace back.
pub fn retire(thread: &Thread) {
    thread.only_borrows.set(true);
    if let Some(workspace) = thread.workspace.take() {
        release(workspace.cast());
    }
}
