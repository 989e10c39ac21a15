//! `malloc` and its relatives. Each passes its call on, and has libc's contract.

use std::ffi::c_int;
use std::mem::transmute;
use std::ptr::null_mut;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

use crate::host::{self, Shim};
use crate::next::{self, Next, Pointer, stand_ins};
use crate::recorder::os::elf::Elf;
use crate::recorder::os::{imports, modules};
use crate::recorder::{calls, sample};
use crate::{start, tls};

#[inline(always)]
fn allocate(size: usize, real: impl FnOnce(&Next) -> Pointer) -> Pointer {
    let Some(next) = start::next() else { return next::early_alloc(size) };
    let pointer = real(next);
    calls::allocated::<Shim>(host::listeners(), pointer as usize, size);
    pointer
}

/// Like [`allocate`], but not inlined, so that the rarely used functions do not each hold a copy of it.
#[inline(never)]
fn allocate_rarely(size: usize, real: &dyn Fn(&Next) -> Pointer) -> Pointer {
    allocate(size, real)
}

type Malloc = unsafe extern "C" fn(usize) -> Pointer;
type Free = unsafe extern "C" fn(Pointer);

/// What `malloc` and `free` jump to. It changes with who is recording.
static MALLOC: AtomicPtr<()> = AtomicPtr::new(traced_malloc as Malloc as *mut ());
static FREE: AtomicPtr<()> = AtomicPtr::new(traced_free as Free as *mut ());

/// Has `malloc` and `free` go straight to the next allocator, once a `LockedAllocator` does the recording.
pub fn step_aside() {
    let Some(next) = start::next() else { return };
    MALLOC.store(next.allocator.malloc as *mut (), Relaxed);
    // An early block must never reach libc's `free`.
    if !next::has_early_blocks() {
        FREE.store(next.allocator.free as *mut (), Relaxed);
    }
    if sample::is_asked_for() {
        redirect_executable_imports();
    }
}

/// Has `malloc` and `free` skip all reporting for calls that are not picked. Call it once the shim is set up.
pub fn begin_sampling() {
    tls::thread().muted(calls::resample_after_fork::<Shim>);
    MALLOC.store(sampled_malloc as Malloc as *mut (), Relaxed);
    if !next::has_early_blocks() {
        FREE.store(sampled_free as Free as *mut (), Relaxed);
    }
    redirect_executable_imports();
}

/// Points the executable's imports of `malloc` and `free` straight at what those jump to. Under `--sample`,
/// even that jump is a fair part of the cost.
fn redirect_executable_imports() {
    let ways = [
        ([malloc as Malloc as usize, sampled_malloc as Malloc as usize], &MALLOC),
        ([free as Free as usize, sampled_free as Free as usize], &FREE),
    ];
    let new =
        |old| ways.iter().find(|(olds, _)| olds.contains(&old)).map(|(_, to)| to.load(Relaxed) as usize);
    // Here `malloc` is whichever the loader has found first, which may be another allocator's.
    let is_ours = |function| Elf::own().is_some_and(|own| own.segment_at(function as u64).is_some());
    if !modules::is_in_executable() && ways.iter().all(|([function, _], _)| is_ours(*function)) {
        modules::executable().and_then(|executable| imports::redirect(executable, new));
    }
}

// The functions that are called `traced_` report their call. The exported names cannot be used for that
// within the shim, because the loader may bind them to another allocator.

/// # Safety
/// The shim must be set up.
unsafe extern "C" fn sampled_malloc(size: usize) -> Pointer {
    // SAFETY: the shim is set up, as `found_next` requires, and `malloc` takes any size.
    unsafe {
        let is_passed_over = tls::thread().countdown.passes_over(size);
        if is_passed_over { (start::found_next().allocator.malloc)(size) } else { traced_malloc(size) }
    }
}

/// # Safety
/// The shim must be set up, and `pointer` must be null or a live block of the next allocator.
unsafe extern "C" fn sampled_free(pointer: Pointer) {
    // SAFETY: the shim is set up, as `found_next` requires, and `pointer` is one that `free` takes.
    unsafe {
        let is_passed_over = !sample::may_hold(pointer as usize);
        if is_passed_over { (start::found_next().allocator.free)(pointer) } else { traced_free(pointer) }
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn malloc(size: usize) -> Pointer {
    // SAFETY: `MALLOC` always holds a `Malloc`, and holds `sampled_malloc` only once the shim is set up.
    unsafe { transmute::<*mut (), Malloc>(MALLOC.load(Relaxed))(size) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn free(pointer: Pointer) {
    // SAFETY: `FREE` always holds a `Free`. It holds `traced_free` while there may be early blocks, and
    // `sampled_free` only once the shim is set up.
    unsafe { transmute::<*mut (), Free>(FREE.load(Relaxed))(pointer) }
}

stand_ins! {
    fn calloc(count: usize, size: usize) -> Pointer {
        traced_calloc(count, size)
    }
    fn realloc(old: Pointer, size: usize) -> Pointer {
        traced_realloc(old, size)
    }
    fn memalign(alignment: usize, size: usize) -> Pointer {
        traced_memalign(alignment, size)
    }
    fn aligned_alloc(alignment: usize, size: usize) -> Pointer {
        allocate_rarely(size, &|next| (next.aligned_alloc)(alignment, size))
    }
    fn valloc(size: usize) -> Pointer {
        allocate_rarely(size, &|next| next.valloc.map_or(null_mut(), |real| real(size)))
    }
    fn pvalloc(size: usize) -> Pointer {
        allocate_rarely(size, &|next| next.pvalloc.map_or(null_mut(), |real| real(size)))
    }
    fn posix_memalign(out: *mut Pointer, alignment: usize, size: usize) -> c_int {
        const ENOMEM: c_int = 12;
        let status = std::cell::Cell::new(ENOMEM);
        allocate_rarely(size, &|next| {
            status.set((next.posix_memalign)(out, alignment, size));
            if status.get() == 0 { *out } else { null_mut() }
        });
        status.get()
    }
    fn malloc_usable_size(pointer: Pointer) -> usize {
        start::next().and_then(|next| next.usable_size).map_or(0, |real| real(pointer))
    }
}

#[inline(never)]
pub extern "C" fn traced_malloc(size: usize) -> Pointer {
    // SAFETY: `malloc` takes any size.
    allocate(size, |next| unsafe { (next.allocator.malloc)(size) })
}

/// # Safety
/// The arguments must be valid for `calloc`.
pub unsafe extern "C" fn traced_calloc(count: usize, size: usize) -> Pointer {
    // SAFETY: the arguments are valid for `calloc`, and go to it unchanged.
    allocate(count.saturating_mul(size), |next| unsafe { (next.allocator.calloc)(count, size) })
}

/// # Safety
/// `alignment` must be one that `memalign` takes.
pub unsafe extern "C" fn traced_memalign(alignment: usize, size: usize) -> Pointer {
    // SAFETY: `memalign` takes this alignment, and any size.
    allocate_rarely(size, &|next| unsafe { (next.allocator.memalign)(alignment, size) })
}

/// # Safety
/// `pointer` must be null, or a live block that one of these functions returned.
#[inline(never)]
pub unsafe extern "C" fn traced_free(pointer: Pointer) {
    if !pointer.is_null()
        && next::early_room(pointer).is_none()
        && let Some(next) = start::next()
    {
        calls::freeing::<Shim>(host::listeners(), pointer as usize, 0);
        // SAFETY: the block is live and is no early one, so it came from the next allocator.
        unsafe { (next.allocator.free)(pointer) }
    }
}

/// # Safety
/// `old` must be null, or a live block that one of these functions returned.
pub unsafe extern "C" fn traced_realloc(old: Pointer, size: usize) -> Pointer {
    // SAFETY: an early block has `room` readable bytes, and is only copied. Any other `old` is null or a
    // live block of the next allocator.
    unsafe {
        if old.is_null() {
            return allocate_rarely(size, &|next| (next.allocator.realloc)(old, size));
        }
        if let Some(room) = next::early_room(old) {
            let pointer = allocate_rarely(size, &|next| (next.allocator.malloc)(size));
            if !pointer.is_null() {
                std::ptr::copy(old.cast::<u8>(), pointer.cast(), room.min(size));
            }
            return pointer;
        }
        if size == 0 {
            // A size of 0 frees the block. Some allocators then hand out an empty one.
            calls::freeing::<Shim>(host::listeners(), old as usize, 0);
            return allocate_rarely(0, &|next| (next.allocator.realloc)(old, 0));
        }
        let Some(next) = start::next() else { return null_mut() };
        let to = host::listeners();
        let passes_over = || !sample::may_hold(old as usize) && tls::thread().countdown.passes_over(size);
        if !to.every_call && (!to.sampler || passes_over()) {
            return (next.allocator.realloc)(old, size);
        }
        // The old size is not known, but the allocator can say how much room the block has.
        let room = || next.usable_size.filter(|_| next.can_measure_blocks).map_or(0, |measure| measure(old));
        let call = calls::reallocating::<Shim>(to, old as usize, 0, room);
        let pointer = (next.allocator.realloc)(old, size);
        calls::reallocated::<Shim>(to, call, pointer as usize, size);
        pointer
    }
}
