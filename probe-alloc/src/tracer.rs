//! Connects `LockedAllocator` to the tracing core: to its probes, and to the builtin recorder when
//! the program was started under `alloc-flame`.

use std::mem::transmute;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};

use crate::gate::{self, Watcher};
use crate::trace::probes::Probe;
pub use crate::trace::probes::unlocked_semaphores as semaphores;
use crate::trace::recorder::Recorder;
use crate::trace::thread::Thread;
use crate::trace::wire::{ENVIRONMENT, FORCE_MALLOC, hook, kind};
use crate::trace::{Output, announce, fire, process, ring, sys};

pub const FIRST_HOOK: u8 = hook::ALLOCATOR;
pub const SEES_UNLOADS: bool = false;

#[inline(always)]
pub fn current_thread() -> &'static Thread {
    thread_local!(static THREAD: Thread = const { Thread::new() });
    // SAFETY: the value has no destructor, so it lasts as long as its thread, and a `&Thread`
    // cannot be sent to another.
    THREAD.with(|thread| unsafe { &*std::ptr::from_ref(thread) })
}

/// Where operations are recorded: set only if a `LockedAllocator` is the global allocator.
static RECORDER: AtomicPtr<Recorder> = AtomicPtr::new(null_mut());
/// The shim, while it goes on watching `malloc`. It still wants to hear of regions.
static MALLOC_RECORDER: AtomicPtr<Recorder> = AtomicPtr::new(null_mut());
/// For static executables, which load no shim.
static OWN_RECORDER: Recorder = Recorder::new(attach_own_ring, note_to_own_ring);

#[inline(always)]
fn load(recorder: &AtomicPtr<Recorder>) -> Option<&'static Recorder> {
    // SAFETY: the pointer is null or points to a static, here or in the shim.
    unsafe { transmute::<u64, Option<&Recorder>>(sys::read_word(&raw const *recorder as u64)) }
}

extern "C" fn attach_own_ring() -> bool {
    let is_attached = sys::environment(ENVIRONMENT).and_then(ring::attach).is_some();
    if is_attached {
        announce::ensure_introduced(current_thread(), Output::Ring);
    }
    is_attached
}

unsafe extern "C" fn note_to_own_ring(kind: u8, text: *const u8, length: usize) {
    // SAFETY: `Recorder::note` takes the parts of a slice.
    announce::note(current_thread(), Output::Ring, kind, unsafe { std::slice::from_raw_parts(text, length) });
}

#[used]
#[unsafe(link_section = ".init_array.00100")]
static START: extern "C" fn() = start;

/// Runs before `main` and before other constructors.
extern "C" fn start() {
    announce::note_start();
    if sys::environment(ENVIRONMENT).is_none() {
        return;
    }
    // SAFETY: a null handle is `RTLD_DEFAULT`, and the name is a C string.
    let shim =
        current_thread().quietly(|| unsafe { sys::dlsym(null_mut(), c"alloc_flame_recorder_v1".as_ptr()) });
    MALLOC_RECORDER.store(shim.cast(), Relaxed);
    let must_yield = !shim.is_null() && sys::environment(FORCE_MALLOC).is_some();
    if !must_yield && process::is_in_executable() && is_global_allocator() {
        let recorder = load(&MALLOC_RECORDER).unwrap_or(&OWN_RECORDER);
        MALLOC_RECORDER.store(null_mut(), Relaxed);
        if (recorder.take_over)() {
            RECORDER.store(std::ptr::from_ref(recorder).cast_mut(), Relaxed);
            gate::add_recorder();
        }
    }
}

/// Set by an allocation that passes through a `LockedAllocator` while the core is muted.
static SAW_TRIAL: AtomicBool = AtomicBool::new(false);

/// Makes a trial allocation, which no probe reports.
fn is_global_allocator() -> bool {
    let _watcher = Watcher::new();
    current_thread().quietly(|| drop(std::hint::black_box(Box::new(0_u8))));
    SAW_TRIAL.load(Relaxed)
}

fn note(kind: u8, text: &[u8]) {
    if let Some(recorder) = load(&RECORDER).or(load(&MALLOC_RECORDER)) {
        // SAFETY: these are the parts of a slice.
        unsafe { (recorder.note)(kind, text.as_ptr(), text.len()) };
    }
    if load(&MALLOC_RECORDER).is_none() {
        announce::note(current_thread(), Output::Probes, kind, text);
    }
}

/// The kernel keeps 15 bytes of a thread's name, and tests often share those.
#[cold]
fn send_full_name() {
    if current_thread().quietly(sys::thread_name)[14] != 0
        && let Some(name) = std::thread::current().name()
    {
        note(kind::FULL_NAME, name.as_bytes());
    }
}

#[inline(always)]
pub fn load_relaxed(value: &AtomicUsize) -> usize {
    // SAFETY: the reference is to an aligned word.
    unsafe { sys::read_word(&raw const *value as u64) as usize }
}

#[inline(always)]
pub fn record_allocated(pointer: usize, size: usize) {
    if let Some(recorder) = load(&RECORDER)
        && (recorder.allocated)(pointer, size)
    {
        send_full_name();
    }
}

#[inline(always)]
pub fn record_freeing(pointer: usize) {
    if let Some(recorder) = load(&RECORDER) {
        (recorder.freeing)(pointer);
    }
}

#[inline(always)]
pub fn record_reallocated(pointer: usize, size: usize) {
    if let Some(recorder) = load(&RECORDER) {
        (recorder.reallocated)(pointer, size);
    }
}

#[inline(always)]
pub fn allocated(is_measured: bool, pointer: usize, size: usize) {
    let thread = current_thread();
    if thread.muted.get() {
        return SAW_TRIAL.store(true, Relaxed);
    }
    record_allocated(pointer, size);
    let probe = if is_measured { Probe::AllocLocked } else { Probe::Alloc };
    if probe.is_attached() {
        fire::operation(probe, pointer, size, None);
        if Output::Probes.is_heard() && !Output::Probes.listener(thread).has_full_name.replace(true) {
            send_full_name();
        }
    }
}

#[inline(always)]
pub fn freeing(is_measured: bool, pointer: usize, size: usize) {
    record_freeing(pointer);
    let probe = if is_measured { Probe::DeallocLocked } else { Probe::Dealloc };
    if probe.is_attached() {
        fire::operation(probe, pointer, size, None);
    }
}

#[inline(always)]
pub fn reallocating(old: usize, old_size: usize) {
    if let Some(recorder) = load(&RECORDER) {
        (recorder.reallocating)(old, old_size);
    }
}

#[inline(always)]
pub fn reallocated(is_measured: bool, pointer: usize, size: usize, old: usize, old_size: usize) {
    record_reallocated(pointer, size);
    let probe = if is_measured { Probe::ReallocLocked } else { Probe::Realloc };
    if probe.is_attached() && pointer != 0 {
        fire::operation(probe, pointer, size, Some((old, old_size)));
    }
}

pub fn enter_region(name: &str) {
    note(kind::REGION_ENTER, name.as_bytes());
}

pub fn exit_region() {
    note(kind::REGION_EXIT, &[]);
}
