//! The recorder's state for each thread. The library and the shim each have their own way to store it.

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
    /// Allocations on this thread are not the program's own just now, and must not be recorded.
    pub is_muted: Cell<bool>,
    /// The `Workspace` that this thread keeps between allocations.
    pub workspace: Cell<Option<NonNull<()>>>,
    /// The thread has had a workspace to keep, so any further one goes back to the pool after use.
    pub has_had_workspace: Cell<bool>,
    pub bounds: StackBounds,
    pub builtin: StreamState,
    pub probes: ProbeState,
    pub countdown: Countdown,
    /// Under `--inspect`, the serial of the thread's latest allocation.
    #[allow(dead_code, reason = "only the shim has modes")]
    pub serial: Cell<Serial>,
    /// What to do as the thread ends, indexed by [`AtEnd`].
    at_end: [Cell<Option<EndHandler>>; 5],
    destructor_rounds: Cell<u8>,
}

/// What the builtin recorder has been told about a thread.
pub struct StreamState {
    /// The process's token when the thread was given its key.
    pub token: Cell<Option<Token>>,
    pub key: Cell<Option<Key>>,
    /// The thread that started this one, or that forked its process.
    pub parent: Cell<Option<Key>>,
    pub has_full_name: Cell<bool>,
    pub short_name: Cell<ShortName>,
    /// How many stacks the thread has described.
    pub new_stacks: Cell<u32>,
}

/// What the probes have told their tracers about a thread.
pub struct ProbeState {
    /// The process's token at the thread's introduction, or `None` if it needs another.
    pub token: Cell<Option<Token>>,
    /// The [image](Token::image) in which the thread was last introduced. `tid` is the id that it had there.
    pub image: Cell<u64>,
    pub tid: Cell<Option<NonZeroU32>>,
    pub parent_tid: Cell<Option<NonZeroU32>>,
    /// A number that differs for each introduction of each thread.
    pub introduction: Cell<u64>,
    pub has_full_name: Cell<bool>,
    pub short_name: Cell<ShortName>,
    /// How often this thread has fired each probe.
    pub sequences: [Cell<u32>; SEMAPHORES],
    /// How many tracers `context` and `stack` had when a probe last fired and, unless none, when that was.
    pub tracers: Cell<[u16; 2]>,
    pub last_fired: Cell<MaybeUninit<Instant>>,
}

/// How far a thread is from its next sample.
pub struct Countdown {
    /// Which of the coming bytes will be picked, counted from 1. It is 0 until a gap is drawn.
    pub left: Cell<u64>,
    /// The request for samples under which that gap was drawn.
    pub request: Cell<u64>,
}

impl Countdown {
    /// Returns true, and counts the call's bytes, if the byte to be picked is not among them.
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
    ReportTouches,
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

    /// Runs `work` without recording its allocations, and with signals blocked, so that no handler's
    /// allocation is missed meanwhile. It costs two system calls.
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

    /// Has `handler` called as the thread ends. An attached shim is not told of that, since libc may allocate to
    /// keep a destructor, and the thread may have been inside `malloc` since before the attach.
    pub fn call_at_end(&self, step: AtEnd, handler: EndHandler) {
        let is_first = self.at_end.iter().all(|handler| handler.get().is_none());
        self.at_end[step as usize].set(Some(handler));
        if is_first && !cfg!(attached) {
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
///
/// # Safety
/// `thread` must be the value that `set_destructor` stored on this thread.
unsafe extern "C" fn destructor(thread: *mut c_void) {
    // SAFETY: `set_destructor` stored a pointer to this thread's `Thread`, which lasts as long as the thread.
    let thread = unsafe { &*thread.cast::<Thread>() };
    thread.destructor_rounds.set(thread.destructor_rounds.get() + 1);
    if thread.destructor_rounds.get() < DESTRUCTOR_ROUNDS {
        return thread.set_destructor();
    }
    thread.at_end.iter().filter_map(Cell::get).for_each(|handler| handler(thread));
}
