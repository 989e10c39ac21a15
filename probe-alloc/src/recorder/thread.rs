//! What the core keeps per thread. The crate that it is compiled into decides where.

use std::cell::Cell;
use std::ffi::{c_uint, c_void};
use std::mem::MaybeUninit;
use std::num::NonZeroU32;
use std::ptr::NonNull;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{AcqRel, Acquire};
use std::time::Instant;

use super::os::sys::{self, ShortName};
use super::process::Token;
use super::unwind::StackBounds;
use super::usdt::SEMAPHORES;
use super::wire::entry::Key;
use super::wire::inspect::Serial;

/// All zeros is a new thread.
pub struct Thread {
    /// The core is calling libc, so any allocation is its own doing.
    pub is_muted: Cell<bool>,
    /// The `Workspace` that this thread keeps between allocations.
    pub workspace: Cell<Option<NonNull<()>>>,
    /// It has been given a workspace to keep, or has ended.
    pub only_borrows: Cell<bool>,
    pub bounds: StackBounds,
    pub builtin: ToBuiltin,
    pub probes: ToProbes,
    pub countdown: Countdown,
    /// That of its latest allocation, under `--inspect`.
    #[allow(dead_code, reason = "only the shim has modes")]
    pub serial: Cell<Serial>,
    /// By [`AtEnd`].
    at_end: [Cell<Option<EndHandler>>; 4],
    destructor_rounds: Cell<u8>,
}

/// What the builtin recorder has been told about a thread.
pub struct ToBuiltin {
    /// The process's token when the thread was given its key.
    pub token: Cell<Option<Token>>,
    pub key: Cell<Option<Key>>,
    /// The thread that started this one, or that forked its process.
    pub parent: Cell<Option<Key>>,
    pub has_full_name: Cell<bool>,
    pub short_name: Cell<ShortName>,
}

/// What the probes have told their tracers about a thread.
pub struct ToProbes {
    /// The process's token at the thread's introduction, or `None` if it needs another.
    pub token: Cell<Option<Token>>,
    /// The process's image in which it was last introduced, and its id there.
    pub image: Cell<u64>,
    pub tid: Cell<Option<NonZeroU32>>,
    pub parent_tid: Cell<Option<NonZeroU32>>,
    /// Differs for each introduction of each thread.
    pub introduction: Cell<u64>,
    pub has_full_name: Cell<bool>,
    pub short_name: Cell<ShortName>,
    /// How often this thread has fired each probe.
    pub sequences: [Cell<u32>; SEMAPHORES],
    /// How many tracers `context` and `stack` had when a probe last fired and, unless none, when that was.
    pub tracers: Cell<[u16; 2]>,
    pub last_fired: Cell<MaybeUninit<Instant>>,
}

/// The way to a thread's next sample.
pub struct Countdown {
    /// The byte that will be picked, counted from 1. It is 0 until one is drawn.
    pub left: Cell<u64>,
    /// The request for which it was drawn.
    pub request: Cell<u64>,
}

impl Countdown {
    /// Counts a call's bytes, unless it may be picked.
    #[inline(always)]
    pub fn passes_over(&self, size: usize) -> bool {
        let (left, bytes) = (self.left.get(), size as u64 + (size == 0) as u64);
        if bytes < left {
            self.left.set(left - bytes);
        }
        bytes < left
    }
}

/// What is done as a thread ends, in this order.
#[derive(Clone, Copy)]
pub enum AtEnd {
    TellBuiltin,
    TellProbes,
    #[allow(dead_code, reason = "only the shim has modes")]
    TellMode,
    ReturnWorkspace,
}

type EndHandler = fn(&Thread);

const NO_KEY: c_uint = c_uint::MAX;
static DESTRUCTOR_KEY: AtomicU32 = AtomicU32::new(NO_KEY);
/// `PTHREAD_DESTRUCTOR_ITERATIONS`.
const DESTRUCTOR_ROUNDS: u8 = 4;

impl Thread {
    #[allow(dead_code, reason = "the shim's thread-local is declared in assembly")]
    pub const fn new() -> Self {
        // SAFETY: every field is valid when zeroed.
        unsafe { std::mem::zeroed() }
    }

    /// Runs rare work that may allocate through libc, or that a signal handler must not come between.
    /// Signals wait, so an allocation that arrives meanwhile is never the program's.
    pub fn muted<T>(&self, work: impl FnOnce() -> T) -> T {
        if self.is_muted.get() {
            return work();
        }
        sys::with_signals_blocked(|| {
            self.is_muted.set(true);
            let result = sys::keeping_errno(work);
            self.is_muted.set(false);
            result
        })
    }

    /// Has `handler` called as the thread ends.
    pub fn call_at_end(&self, step: AtEnd, handler: EndHandler) {
        let is_first = self.at_end.iter().all(|handler| handler.get().is_none());
        self.at_end[step as usize].set(Some(handler));
        if is_first {
            self.muted(|| self.set_destructor());
        }
    }

    fn set_destructor(&self) {
        let mut key = DESTRUCTOR_KEY.load(Acquire);
        // SAFETY: `key` is writable. The key's value is a `Thread` that lasts as long as its thread.
        unsafe {
            if key == NO_KEY && sys::pthread_key_create(&raw mut key, destructor) == 0 {
                // The loser of a race leaks its key.
                key = DESTRUCTOR_KEY.compare_exchange(NO_KEY, key, AcqRel, Acquire).err().unwrap_or(key);
            }
            if key != NO_KEY {
                sys::pthread_setspecific(key, std::ptr::from_ref(self).cast());
            }
        }
    }
}

/// libc runs key destructors in rounds. Waiting for the last lets the others, std's among them, free
/// their blocks while the thread still counts as running.
unsafe extern "C" fn destructor(thread: *mut c_void) {
    // SAFETY: `set_destructor` gave this value.
    let thread = unsafe { &*thread.cast::<Thread>() };
    thread.destructor_rounds.set(thread.destructor_rounds.get() + 1);
    if thread.destructor_rounds.get() < DESTRUCTOR_ROUNDS {
        return thread.set_destructor();
    }
    thread.at_end.iter().filter_map(Cell::get).for_each(|handler| handler(thread));
}
