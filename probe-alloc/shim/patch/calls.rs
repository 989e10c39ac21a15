//! What happens around a call to a patched function.

use std::cell::Cell;
use std::ffi::c_int;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use super::code::JUMP_BYTES;
use super::file::PatchedFile;
use super::names::{Entry, Shape};
use super::{older, sizes};
use crate::host::Shim;
use crate::recorder::calls::{self, Listeners};
use crate::recorder::wire::description::{Hook, Watch};
use crate::recorder::{process, sample};
use crate::{gate, thread_blocks, tls};

/// The block that a call has allocated, or 0, and its size.
pub type Outcome = (usize, usize);
type Arguments = [usize; 5];
/// A type for any allocator function. Arguments that a function does not take are in registers that it
/// ignores.
pub type Real = unsafe extern "C" fn(usize, usize, usize, usize, usize) -> usize;

/// A function that a slot can jump to. It gets the call's arguments, and the slot's patch as a sixth.
pub type Handler = unsafe extern "C" fn(usize, usize, usize, usize, usize, &Patch) -> usize;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Level {
    /// Rust's global allocator.
    Rust,
    /// Rust's global allocator after link-time optimisation, which may have dropped arguments. Only
    /// allocations are watched here, for their sizes, which some crates round before they pass them on.
    RustSizes,
    /// An `operator new` or `operator delete` that the program has written. Like Rust's allocator, it may be
    /// inlined, and may pass its calls on.
    Cpp,
    /// A C allocator in the executable or in a library.
    C,
    /// A function that the shim's `malloc` passes its calls on to. They are recorded in that `malloc`, not
    /// here.
    Libc,
    /// Like `Libc`, where the function may call the C allocator or the shim, which must not count it again.
    LibcOrC,
    /// Like `LibcOrC`, where no outer allocator has to be checked. The call is only [muted](handle_muted).
    Muted,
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
    pub entry: Entry,
    pub level: Level,
    /// The function that jumps to the slot, or 0.
    pub function: usize,
    /// The copy of that function's first instructions, and where in it each of them starts.
    pub moved: usize,
    pub offsets: [Option<u8>; JUMP_BYTES],
    pub file: &'static PatchedFile,
    /// The function has been reported to serve calls itself.
    pub has_kept_calls: AtomicBool,
}

impl Patch {
    #[inline(always)]
    pub fn behind(&self) -> Handler {
        // SAFETY: the field holds a `Handler`, or a `Real`, which ignores the sixth argument.
        unsafe { std::mem::transmute::<usize, Handler>(self.behind.load(Relaxed)) }
    }
}

/// This thread's latest calls to a C allocator or to libc's, from within an outer one: Rust's, or the
/// program's `operator new`. Zeros mean none.
struct InnerCalls {
    allocated: Cell<Outcome>,
    freed: Cell<usize>,
    /// The thread is muted only because it is inside such an outer allocator.
    is_in_outer: Cell<bool>,
}

tls::zeroed_thread_local!(fn inner_calls() -> InnerCalls, "alloc_flame_below");

/// Runs `call`, and returns the block that it last had a watched function allocate, if it did.
pub fn with_inner_outcome<T>(call: impl FnOnce() -> T) -> (T, Outcome) {
    inner_calls().allocated.take();
    (call(), inner_calls().allocated.get())
}

impl Shape {
    /// Returns the block that the call frees, or 0, and the size that it asks for. Like [`Self::outcome`],
    /// it knows only the [common](Entry::is_common) shapes.
    #[inline(always)]
    pub fn request(self, arguments: Arguments) -> (usize, usize) {
        let argument = |index: u8| arguments.get(usize::from(index)).copied().unwrap_or(0);
        let [first, second, third, ..] = arguments;
        match self {
            Self::Alloc(size) => (0, argument(size)),
            Self::AllocArray => (0, first.saturating_mul(second)),
            Self::AllocWords => (0, first.saturating_mul(size_of::<usize>())),
            Self::PosixMemalign => (0, third),
            Self::Realloc(size) => (first, argument(size)),
            Self::Free => (first, 0),
            _ => (0, 0),
        }
    }

    /// Returns the block that the call allocated, or 0, and its size.
    ///
    /// # Safety
    /// A function of this shape has just returned `result`.
    #[inline(always)]
    pub unsafe fn outcome(self, first_argument: usize, size: usize, result: usize) -> Outcome {
        // SAFETY: after a success, `posix_memalign` has written to its first argument.
        unsafe {
            match self {
                Self::Free => (0, 0),
                Self::PosixMemalign if result as c_int != 0 => (0, size),
                Self::PosixMemalign => (*(first_argument as *const usize), size),
                _ => (result, size),
            }
        }
    }
}

/// Checks that the global allocator has passed this call on, and returns the size to record.
/// If it has not, then calls to a copy that was inlined would go unseen.
#[inline(always)]
fn compare_with_inner_call(patch: &Patch, old: usize, pointer: usize, size: usize) -> usize {
    /// The largest alignment that a crate gets by rounding a size up.
    const ROUNDING: usize = 16;
    let (given, asked) = inner_calls().allocated.get();
    let is_same_size = asked.wrapping_sub(size) < ROUNDING;
    if patch.level == Level::RustSizes && given == pointer && !is_same_size {
        return asked;
    }
    let has_failed = pointer == 0 && size != 0;
    let sees_inner_frees = !(cfg!(attached) && sample::is_asked_for());
    let is_passed_on = (pointer == 0 || given == pointer && is_same_size)
        && (old == 0 || inner_calls().freed.get() == old || !sees_inner_frees);
    if !is_passed_on && !has_failed && !patch.has_kept_calls.load(Relaxed) {
        patch.has_kept_calls.store(true, Relaxed);
        patch.file.report(if patch.level == Level::Cpp { Watch::NewKeepsCalls } else { Watch::KeepsCalls });
    }
    size
}

/// The personality routine of the handlers, which the unwinder calls as an exception passes through one.
/// `operator new` throws when it has no memory, and the thread must not stay muted after that.
pub extern "C" fn unwinding(_version: c_int, actions: c_int, _class: u64, _: usize, _: usize) -> c_int {
    const UA_CLEANUP_PHASE: c_int = 2;
    const URC_CONTINUE_UNWIND: c_int = 8;
    if actions & UA_CLEANUP_PHASE != 0 {
        tls::thread().is_muted.set(false);
        inner_calls().is_in_outer.set(false);
    }
    URC_CONTINUE_UNWIND
}

/// Makes [`unwinding`] the personality routine of the function that it is used in. The shim is built to abort
/// on a panic, so a value with `Drop` would not be dropped.
macro_rules! unmute_when_unwound {
    () => {
        // SAFETY: this adds no instruction. 0x1b says that the address is stored as a 32-bit offset.
        unsafe {
            std::arch::asm!(
                ".cfi_personality 0x1b, {}",
                sym $crate::patch::calls::unwinding,
                options(nomem, nostack, preserves_flags),
            )
        }
    };
}
pub(super) use unmute_when_unwound;

/// Calls a function whose caller records the call, so that no patched function counts it again.
///
/// # Safety
/// The arguments must be valid for `patch.real`.
pub unsafe extern "C" fn handle_muted(
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
    patch: &Patch,
) -> usize {
    let is_muted = tls::thread().is_muted.replace(true);
    // SAFETY: the arguments are valid for the real function.
    let result = unsafe { (patch.real)(a, b, c, d, e) };
    tls::thread().is_muted.set(is_muted);
    result
}

/// The shapes of `malloc`, `free` and `realloc`. In a C allocator, each has a copy of [`handle`] to itself, from which
/// the compiler has removed the tests of shape and level.
const USUAL_SHAPES: [Shape; 3] = [Shape::Alloc(0), Shape::Free, Shape::Realloc(1)];
/// The index that selects the copy of [`handle`] for every other function.
const ANY_SHAPE: usize = USUAL_SHAPES.len();

/// The handler for a function of a [common](Entry::is_common) shape.
pub fn handler<const SAMPLES: bool>(shape: Shape, level: Level) -> Handler {
    let copies = [handle::<SAMPLES, 0>, handle::<SAMPLES, 1>, handle::<SAMPLES, 2>];
    match USUAL_SHAPES.into_iter().zip(copies).find(|&(usual, _)| (usual, Level::C) == (shape, level)) {
        _ if cfg!(attached) && SAMPLES && shape == Shape::Free => handle_sampled_free,
        Some((Shape::Alloc(0), _)) if cfg!(attached) && SAMPLES => handle_sampled_malloc,
        Some((_, copy)) => copy,
        None => handle::<SAMPLES, ANY_SHAPE>,
    }
}

/// `SHAPE` is an index into [`USUAL_SHAPES`], or [`ANY_SHAPE`].
///
/// # Safety
/// The arguments must be valid for `patch.real`.
#[inline(never)]
unsafe extern "C" fn handle<const SAMPLES: bool, const SHAPE: usize>(
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
    patch: &Patch,
) -> usize {
    unmute_when_unwound!();
    // SAFETY: the arguments are valid for the real function.
    let Some(_inside) = gate::enter() else { return unsafe { (patch.real)(a, b, c, d, e) } };
    let (shape, level) =
        USUAL_SHAPES.get(SHAPE).map_or((patch.entry.shape, patch.level), |&it| (it, Level::C));
    let request @ (_, size) = shape.request([a, b, c, d, e]);
    // SAFETY: the arguments are valid for the real function, and `outcome` gets what that has just returned.
    watch::<SAMPLES>((patch, level), request, b, |_| unsafe {
        let result = (patch.real)(a, b, c, d, e);
        (result, shape.outcome(a, size, result))
    })
}

/// Handles `malloc` for an attached shim that samples. A call that is not picked needs only the thread's own storage,
/// which outlasts every recording, so it is spared the gate.
///
/// # Safety
/// The arguments must be valid for `patch.real`.
unsafe extern "C" fn handle_sampled_malloc(
    size: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
    patch: &Patch,
) -> usize {
    unmute_when_unwound!();
    let thread = thread_blocks::own().map(|_| tls::thread());
    let Some(thread) = thread.filter(|it| !it.is_muted.get() && sample::passes_over(it, size)) else {
        // SAFETY: the arguments are valid for the real function.
        return unsafe { handle::<true, 0>(size, b, c, d, e, patch) };
    };
    thread.is_muted.set(true);
    // SAFETY: the arguments are valid for the real function.
    let pointer = unsafe { (patch.real)(size, b, c, d, e) };
    thread.is_muted.set(false);
    sizes::remember(pointer, size);
    pointer
}

/// Handles a free for an attached shim that samples. Nearly all are of blocks that were not picked, and those are passed
/// on without the cost of the gate.
///
/// # Safety
/// The arguments must be valid for `patch.real`.
unsafe extern "C" fn handle_sampled_free(
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
    patch: &Patch,
) -> usize {
    // SAFETY: the arguments are valid for the real function.
    unsafe {
        if sample::may_hold(a) {
            handle::<true, ANY_SHAPE>(a, b, c, d, e, patch)
        } else {
            (patch.real)(a, b, c, d, e)
        }
    }
}

/// Reports a call that frees `old`, unless that is 0, and asks for `size` bytes. Only Rust's allocator is told
/// `old_size`. `make` makes the call, and is told whether it comes from the program and not from a C allocator.
/// The thread is muted meanwhile, so that nothing which the real function calls is counted again. `level` is the
/// patch's, and comes apart from it so that a caller can give a constant.
#[inline(always)]
pub fn watch<const SAMPLES: bool>(
    (patch, level): (&Patch, Level),
    (old, size): (usize, usize),
    old_size: usize,
    make: impl FnOnce(bool) -> (usize, Outcome),
) -> usize {
    let thread = tls::thread();
    let is_nested = thread.is_muted.get();
    let is_libc = matches!(level, Level::Libc | Level::LibcOrC);
    let records = !is_nested && !is_libc && process::is_hooked_at(Hook::Malloc);
    let is_outer = matches!(level, Level::Rust | Level::RustSizes | Level::Cpp);
    // A reallocation to nothing is a free. Some allocators then hand out an empty block.
    let reallocates = old != 0 && size != 0;

    let to = Listeners { every_call: !SAMPLES, sampler: SAMPLES, is_measured: false };
    // A block that this thread has lately allocated is not from before an attach.
    let may_be_older = cfg!(attached) && !SAMPLES && records && old != 0 && sizes::guess(old) == 0;
    let older_size = if may_be_older { older::releasing(patch, old, old_size, size) } else { 0 };
    let mut reallocation = None;
    if records && reallocates {
        let old_size = || if level == Level::Rust { old_size } else { sizes::guess(old) };
        reallocation = Some(calls::reallocating::<Shim>(to, old, older_size, old_size));
    } else if records && old != 0 {
        calls::freeing::<Shim>(to, old, 0);
    }
    if records && is_outer {
        inner_calls().allocated.take();
        inner_calls().freed.take();
    }

    let is_in_outer = inner_calls().is_in_outer.replace(records && is_outer);
    // A mode's allocator lies beneath libc's slots and sends reports of its own, so it must run unmuted.
    let is_open = level == Level::Libc && (is_in_outer || !is_nested);
    thread.is_muted.set(!is_open);
    let (result, (pointer, mut size)) = make(is_in_outer || !is_nested);
    thread.is_muted.set(is_nested);
    inner_calls().is_in_outer.set(is_in_outer);

    if is_outer && records {
        size = compare_with_inner_call(patch, old, pointer, size);
    } else if !is_outer && is_nested {
        inner_calls().allocated.update(|earlier| if pointer == 0 { earlier } else { (pointer, size) });
        inner_calls().freed.update(|earlier| if old == 0 { earlier } else { old });
    }
    if (SAMPLES || cfg!(attached)) && records && (reallocates || pointer != 0) {
        sizes::remember(pointer, if may_be_older { 0 } else { size });
    }
    if let Some(call) = reallocation {
        calls::reallocated::<Shim>(to, call, pointer, size);
    } else if records && pointer != 0 {
        calls::allocated::<Shim>(to, pointer, size);
    }
    result
}
