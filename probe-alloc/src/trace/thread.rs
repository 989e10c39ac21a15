//! What the core keeps per thread.

use std::cell::Cell;
use std::ptr::NonNull;
use std::time::Instant;

use super::probes::SEMAPHORES;
use super::sys;

/// All zeros is a new thread. The crate root decides where it is stored.
pub struct Thread {
    pub tid: Cell<u32>,
    /// The thread that started this one, where that is known.
    pub parent: Cell<u32>,
    /// The process token, without its hook, for which `tid` and `sequences` hold.
    pub image: Cell<u64>,
    /// The core is at work, so any allocation is its own doing.
    pub muted: Cell<bool>,
    /// Its end will be noticed.
    pub is_watched: Cell<bool>,
    /// It has been given a workspace to keep, or its last destructor has run.
    pub only_borrows: Cell<bool>,
    /// The `Workspace` that this thread keeps between allocations.
    pub workspace: Cell<Option<NonNull<()>>>,
    /// One for each `Output`.
    pub listeners: [Listener; 2],
    /// How often this thread has fired each probe.
    pub sequences: [Cell<u32>; SEMAPHORES],
    /// When a probe last fired, once `tracers` is non-zero, and how many tracers were attached.
    pub last_fired: Cell<std::mem::MaybeUninit<Instant>>,
    pub tracers: Cell<u32>,
}

/// What one output has been told about a thread.
pub struct Listener {
    /// The process token at the thread's introduction.
    pub token: Cell<u64>,
    /// Whether it has ever been introduced in this process.
    pub has_met: Cell<bool>,
    pub has_full_name: Cell<bool>,
    pub short_name: Cell<[u8; 16]>,
    /// The workspace that described the thread's latest stack.
    pub describer: Cell<usize>,
}

impl Listener {
    /// Stacks that were described hold until the process, its hook or the count of unloads changes.
    #[inline(always)]
    pub fn epoch(&self, unloads: u64) -> u64 {
        self.token.get() ^ unloads
    }
}

impl Thread {
    #[allow(dead_code, reason = "the shim's thread-local is declared in assembly")]
    pub const fn new() -> Self {
        // SAFETY: every field is valid when zeroed.
        unsafe { std::mem::zeroed() }
    }

    /// Runs rare work that may call into libc, or write several records that belong together.
    /// Signals wait, so an allocation that arrives meanwhile is never the program's.
    pub fn quietly<T>(&self, work: impl FnOnce() -> T) -> T {
        if self.muted.get() {
            return work();
        }
        sys::undisturbed(|| {
            self.muted.set(true);
            let result = work();
            self.muted.set(false);
            result
        })
    }
}
