//! What happens around a call to a patched function.

use std::cell::Cell;
use std::ffi::{CStr, c_int};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use super::sizes;
use crate::host::Shim;
use crate::recorder::calls::{self, Listeners};
use crate::recorder::wire::description::{Hook, Note, Watch};
use crate::recorder::{builtin, probes, process};
use crate::tls;

type Arguments = [usize; 5];
/// A type for any allocator function. Arguments that a function does not take are in registers that it
/// ignores.
pub type Real = unsafe extern "C" fn(usize, usize, usize, usize, usize) -> usize;

/// A function that a slot can jump to. It gets the call's arguments, and the slot's patch as a sixth.
pub type Handler = unsafe extern "C" fn(usize, usize, usize, usize, usize, &Patch) -> usize;

/// What a function does. A number says which argument is the size. An old block is always the first.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    Alloc(u8),
    /// Like `calloc`.
    AllocArray,
    /// The size is in words.
    AllocWords,
    /// Like `strdup`.
    AllocText,
    PosixMemalign,
    Realloc(u8),
    /// Like `reallocarray`.
    ReallocArray,
    Free,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Level {
    /// Rust's global allocator.
    Rust,
    /// Rust's global allocator after link-time optimisation, which may have dropped arguments. Only
    /// allocations are watched here, for their sizes, which some crates round before they pass them on.
    RustSizes,
    /// A C allocator in the executable.
    C,
    /// A function that the shim's `malloc` passes its calls on to. They are recorded in that `malloc`, not
    /// here.
    Libc,
    /// Like `Libc`, where the function may call the C allocator or the shim, which must not count it again.
    LibcOrC,
}

/// What a slot does with a call. Threads that a library's constructor has started may be using it when a
/// `LockedAllocator` takes over, so the fields that change then are atomic.
#[repr(C)]
pub struct Patch {
    /// The [`Handler`] that the slot jumps to. The slot's machine code expects it in the first field.
    pub target: AtomicUsize,
    /// The [`Handler`] to which one that was put in front passes the call: [`handle`], or the real function.
    pub behind: AtomicUsize,
    pub real: Real,
    pub shape: Shape,
    pub level: Level,
}

impl Patch {
    #[inline(always)]
    pub fn behind(&self) -> Handler {
        // SAFETY: the field holds a `Handler`, or a `Real`, which ignores the sixth argument.
        unsafe { std::mem::transmute::<usize, Handler>(self.behind.load(Relaxed)) }
    }
}

/// This thread's latest calls to a C allocator or to libc's, from within Rust's. Zeros mean none.
struct InnerCalls {
    allocated: Cell<(usize, usize)>,
    freed: Cell<usize>,
    /// The thread is muted only because it is inside Rust's global allocator.
    is_in_rust: Cell<bool>,
}

tls::zeroed_thread_local!(fn inner_calls() -> InnerCalls, "alloc_flame_below");

/// Tells the builtin recorder and the probes what is, or is not, being watched.
#[cold]
pub fn report_watch(fact: Watch) {
    builtin::note(tls::thread(), Note::Watch, &[fact as u8]);
    probes::note(tls::thread(), Note::Watch, &[fact as u8]);
}

impl Shape {
    /// Returns the block that the call frees, or 0, and the size that it asks for.
    #[inline(always)]
    fn request(self, arguments: Arguments) -> (usize, usize) {
        let argument = |index: u8| arguments.get(usize::from(index)).copied().unwrap_or(0);
        let [first, second, third, ..] = arguments;
        match self {
            Self::Alloc(size) => (0, argument(size)),
            Self::AllocArray => (0, first.saturating_mul(second)),
            Self::AllocWords => (0, first.saturating_mul(size_of::<usize>())),
            Self::AllocText => (0, 0),
            Self::PosixMemalign => (0, third),
            Self::Realloc(size) => (first, argument(size)),
            Self::ReallocArray => (first, second.saturating_mul(third)),
            Self::Free => (first, 0),
        }
    }

    /// Returns the block that the call allocated, or 0, and its size.
    ///
    /// # Safety
    /// A function of this shape has just returned `result`.
    #[inline(always)]
    unsafe fn outcome(self, first_argument: usize, size: usize, result: usize) -> (usize, usize) {
        // SAFETY: after a success, `posix_memalign` has written to its first argument and `strdup` returns a
        // C string.
        unsafe {
            match self {
                Self::Free => (0, 0),
                Self::PosixMemalign if result as c_int != 0 => (0, size),
                Self::PosixMemalign => (*(first_argument as *const usize), size),
                Self::AllocText if result != 0 => (result, CStr::from_ptr(result as _).count_bytes() + 1),
                _ => (result, size),
            }
        }
    }
}

/// Checks that the global allocator has passed this call on, and returns the size to record.
/// If it has not, then calls to a copy that was inlined would go unseen.
#[inline(always)]
fn compare_with_inner_call(level: Level, old: usize, pointer: usize, size: usize) -> usize {
    /// The largest alignment that a crate gets by rounding a size up.
    const ROUNDING: usize = 16;
    static HAS_TOLD: AtomicBool = AtomicBool::new(false);
    let (given, asked) = inner_calls().allocated.get();
    let is_same_size = asked.wrapping_sub(size) < ROUNDING;
    if level == Level::RustSizes && given == pointer && !is_same_size {
        return asked;
    }
    let has_failed = pointer == 0 && size != 0;
    let is_passed_on =
        (pointer == 0 || given == pointer && is_same_size) && (old == 0 || inner_calls().freed.get() == old);
    if !is_passed_on && !has_failed && !HAS_TOLD.load(Relaxed) {
        HAS_TOLD.store(true, Relaxed);
        report_watch(Watch::KeepsCalls);
    }
    size
}

/// Calls the real function and reports the call. The thread is muted meanwhile, so that nothing which the
/// real function calls is counted again.
///
/// # Safety
/// The arguments must be valid for `patch.real`.
pub unsafe extern "C" fn handle<const SAMPLES: bool>(
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
    patch: &Patch,
) -> usize {
    let thread = tls::thread();
    let is_nested = thread.is_muted.get();
    let is_libc = matches!(patch.level, Level::Libc | Level::LibcOrC);
    let records = !is_nested && !is_libc && process::is_hooked_at(Hook::Malloc);
    let is_rust = matches!(patch.level, Level::Rust | Level::RustSizes);
    let (old, size) = patch.shape.request([a, b, c, d, e]);
    // A reallocation to nothing is a free. Some allocators then hand out an empty block.
    let reallocates = old != 0 && size != 0;

    let to = Listeners { every_call: !SAMPLES, sampler: SAMPLES, is_measured: false };
    let mut reallocation = None;
    if records && reallocates {
        let old_size = || if patch.level == Level::Rust { b } else { sizes::guess(old) };
        reallocation = Some(calls::reallocating::<Shim>(to, old, 0, old_size));
    } else if records && old != 0 {
        calls::freeing::<Shim>(to, old, 0);
    }
    if records && is_rust {
        inner_calls().allocated.take();
        inner_calls().freed.take();
    }

    let is_in_rust = inner_calls().is_in_rust.replace(records && is_rust);
    // A mode's allocator lies beneath libc's slots and sends reports of its own, so it must run unmuted.
    let is_open = patch.level == Level::Libc && (is_in_rust || !is_nested);
    thread.is_muted.set(!is_open);
    // SAFETY: the arguments are valid for the real function, and `outcome` gets what that has just returned.
    let (result, (pointer, mut size)) = unsafe {
        let result = (patch.real)(a, b, c, d, e);
        (result, patch.shape.outcome(a, size, result))
    };
    thread.is_muted.set(is_nested);
    inner_calls().is_in_rust.set(is_in_rust);

    if is_rust && records {
        size = compare_with_inner_call(patch.level, old, pointer, size);
    } else if !is_rust && is_nested {
        inner_calls().allocated.update(|earlier| if pointer == 0 { earlier } else { (pointer, size) });
        inner_calls().freed.update(|earlier| if old == 0 { earlier } else { old });
    }
    if SAMPLES && records && (reallocates || pointer != 0) {
        sizes::remember(pointer, size);
    }
    if let Some(call) = reallocation {
        calls::reallocated::<Shim>(to, call, pointer, size);
    } else if records && pointer != 0 {
        calls::allocated::<Shim>(to, pointer, size);
    }
    result
}
