//! Connects `LockedAllocator` to its probes, and to the builtin recorder when the program was
//! started under `alloc-flame`.

use std::cell::Cell;
use std::mem::transmute;
use std::num::NonZeroU64;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicPtr};

use super::call_stack::CallStack;
use super::suspects;
use super::watchers::{self, Watcher};
use crate::recorder::abi::{DOUBTFUL_FREE, Host, Recorder, SAMPLE};
pub use crate::recorder::os::sys::{map, unmap};
use crate::recorder::os::{modules, sys};
use crate::recorder::probes::{self, Block};
use crate::recorder::thread::Thread;
use crate::recorder::usdt::Probe;
use crate::recorder::wire::description::{FUTURE_DIGITS, MAX_FRAMES, Note, future_digits};
use crate::recorder::wire::sample::Sample;
use crate::recorder::wire::shared::{ENVIRONMENT, FORCE_MALLOC};
use crate::recorder::{arch, builtin, sample, workspace};

pub const HAS_STACKS: bool = true;

/// This crate's own copy of the recorder.
struct Library;

impl Host for Library {
    #[inline(always)]
    fn thread() -> &'static Thread {
        thread_local!(static THREAD: Thread = const { Thread::new() });
        // SAFETY: the value has no destructor, so it lasts as long as its thread, and a `&Thread`
        // cannot be sent to another.
        THREAD.with(|thread| unsafe { &*std::ptr::from_ref(thread) })
    }

    fn take_over() -> bool {
        // SAFETY: only `start` calls this.
        unsafe { builtin::start(Self::thread(), sys::environment(ENVIRONMENT)) }
    }

    fn note(note: Note, text: &[u8]) {
        builtin::note(Self::thread(), note, text);
    }
}

/// Where this crate's samples go.
struct Sampler;

impl sample::Reporter for Sampler {
    #[inline(always)]
    fn thread() -> &'static Thread {
        Library::thread()
    }

    fn report(sample: Sample) {
        let (thread, mut is_named) = (Library::thread(), true);
        if let Some(recorder) = load(&SAMPLE_RECORDER) {
            let words = sample.encode();
            // SAFETY: these are the bytes of the words.
            unsafe { (recorder.note)(SAMPLE, words.as_ptr().cast(), size_of_val(&words)) };
            is_named &= !sample.has_stack() || thread.countdown.has_full_name.replace(true);
        }
        if Probe::Sample.is_attached() {
            probes::sampled(thread, sample);
            is_named &= !sample.has_stack() || thread.probes.has_full_name.replace(true);
        }
        if !is_named {
            send_full_name();
        }
    }
}

/// Where operations are recorded: set only if a `LockedAllocator` is the global allocator.
static RECORDER: AtomicPtr<Recorder> = AtomicPtr::new(null_mut());
/// Takes its place if the collector wants only samples. They are picked here, which saves a call.
static SAMPLE_RECORDER: AtomicPtr<Recorder> = AtomicPtr::new(null_mut());
/// The shim, while it goes on watching `malloc`. It still wants to hear of regions.
static MALLOC_RECORDER: AtomicPtr<Recorder> = AtomicPtr::new(null_mut());
/// For static executables, which load no shim.
static OWN_RECORDER: Recorder = Recorder::of::<Library>();

#[inline(always)]
fn load(recorder: &AtomicPtr<Recorder>) -> Option<&'static Recorder> {
    // SAFETY: the pointer is null or points to a static, here or in the shim.
    unsafe { transmute::<u64, Option<&Recorder>>(arch::read_word(&raw const *recorder as u64)) }
}

#[used]
#[unsafe(link_section = ".init_array.00100")]
static START: extern "C" fn() = start;

/// Runs before `main` and before other constructors.
extern "C" fn start() {
    extern "C" fn nothing() {}
    sys::pthread_atfork(nothing, nothing, sample::forked::<Sampler>);
    probes::note_start();
    modules::use_loader();
    if sys::environment(ENVIRONMENT).is_none() {
        return;
    }
    // SAFETY: a null handle is `RTLD_DEFAULT`, and the name is a C string.
    let shim =
        Library::thread().muted(|| unsafe { sys::dlsym(null_mut(), c"alloc_flame_recorder_v1".as_ptr()) });
    MALLOC_RECORDER.store(shim.cast(), Relaxed);
    let must_yield = !shim.is_null() && sys::environment(FORCE_MALLOC).is_some();
    if !must_yield && modules::is_in_executable() && is_global_allocator() {
        let recorder = load(&MALLOC_RECORDER).unwrap_or(&OWN_RECORDER);
        MALLOC_RECORDER.store(null_mut(), Relaxed);
        let (has_collector, recorder) = ((recorder.take_over)(), std::ptr::from_ref(recorder).cast_mut());
        if has_collector && sample::read_settings(sys::environment(ENVIRONMENT)) {
            SAMPLE_RECORDER.store(recorder, Relaxed);
            watchers::add_sampler();
        } else if has_collector {
            RECORDER.store(recorder, Relaxed);
            watchers::add_recorder();
        } else if Probe::Sample.is_attached() {
            // It may never have a sample to report.
            probes::introduce(Library::thread());
        }
    }
}

/// Set by an allocation that passes through a `LockedAllocator` while the thread is muted.
static SAW_TRIAL: AtomicBool = AtomicBool::new(false);

/// Makes a trial allocation, which no probe reports and the shim leaves out.
fn is_global_allocator() -> bool {
    let _watcher = Watcher::new();
    let tell_shim = |what| load(&MALLOC_RECORDER).into_iter().for_each(|_| note(what, &[]));
    tell_shim(Note::UntrackedEnter);
    Library::thread().muted(|| drop(std::hint::black_box(Box::new(0_u8))));
    tell_shim(Note::UntrackedExit);
    SAW_TRIAL.load(Relaxed)
}

fn note(note: Note, text: &[u8]) {
    if let Some(recorder) = load(&RECORDER).or(load(&SAMPLE_RECORDER)).or(load(&MALLOC_RECORDER)) {
        // SAFETY: these are the parts of a slice.
        unsafe { (recorder.note)(note as u8, text.as_ptr(), text.len()) };
    }
    if load(&MALLOC_RECORDER).is_none() {
        probes::note(Library::thread(), note, text);
    }
}

/// The kernel keeps 15 bytes of a thread's name, and tests often share those.
#[cold]
fn send_full_name() {
    let [.., last_byte, _terminator] = sys::thread_name();
    if last_byte != 0
        && let Some(name) = std::thread::current().name()
    {
        note(Note::FullName, name.as_bytes());
    }
}

#[inline(always)]
pub fn record_allocated(pointer: usize, size: usize) {
    if let Some(recorder) = load(&RECORDER) {
        suspects::allocated(pointer, size);
        if (recorder.allocated)(pointer, size) {
            send_full_name();
        }
    }
}

#[inline(always)]
pub fn record_freeing(pointer: usize, size: usize) {
    if let Some(recorder) = load(&RECORDER) {
        if suspects::is_doubtful_free(pointer, size) {
            let words = [pointer as u64, size as u64];
            // SAFETY: these are the bytes of the words.
            unsafe { (recorder.note)(DOUBTFUL_FREE, words.as_ptr().cast(), size_of_val(&words)) };
        }
        (recorder.freeing)(pointer);
    }
}

/// `pointer` is null if the reallocation failed.
#[inline(always)]
pub fn record_reallocated(pointer: usize, size: usize) {
    if let Some(recorder) = load(&RECORDER) {
        suspects::allocated(pointer, size);
        (recorder.reallocated)(pointer, size);
    }
}

#[inline(always)]
pub fn allocated(is_measured: bool, pointer: usize, size: usize) {
    let thread = Library::thread();
    if thread.is_muted.get() {
        return SAW_TRIAL.store(true, Relaxed);
    }
    record_allocated(pointer, size);
    if sample::is_asked_for() {
        sample::allocated::<Sampler>(pointer, size);
    }
    let probe = if is_measured { Probe::AllocLocked } else { Probe::Alloc };
    if probe.is_attached() {
        probes::fire(thread, probe, Block { pointer, size: Some(size) }, None);
        if Probe::Context.is_attached() && !thread.probes.has_full_name.replace(true) {
            send_full_name();
        }
    }
}

#[inline(always)]
pub fn freeing(is_measured: bool, pointer: usize, size: usize) {
    record_freeing(pointer, size);
    if sample::is_asked_for() {
        sample::freeing::<Sampler>(pointer);
    }
    let probe = if is_measured { Probe::DeallocLocked } else { Probe::Dealloc };
    if probe.is_attached() {
        probes::fire(Library::thread(), probe, Block { pointer, size: Some(size) }, None);
    }
}

#[inline(always)]
pub fn reallocating(old: usize, old_size: usize) {
    if let Some(recorder) = load(&RECORDER) {
        (recorder.reallocating)(old, old_size);
    }
}

/// `pointer` is null if the reallocation failed.
#[inline(always)]
pub fn reallocated(is_measured: bool, pointer: usize, size: usize, old: usize, old_size: usize) {
    record_reallocated(pointer, size);
    let probe = if is_measured { Probe::ReallocLocked } else { Probe::Realloc };
    if probe.is_attached() && pointer != 0 {
        let old = Block { pointer: old, size: Some(old_size) };
        probes::fire(Library::thread(), probe, Block { pointer, size: Some(size) }, Some(old));
    }
}

/// Whether `watchers` want only samples, and this call is none. Its bytes are then counted.
#[inline(always)]
pub fn passes_over_allocation(watchers: u64, size: usize) -> bool {
    let countdown = &Library::thread().countdown;
    countdown.request.get() == watchers && countdown.passes_over(size)
}

/// Whether `watchers` want only samples, and this block is none.
#[inline(always)]
pub fn passes_over_free(watchers: u64, pointer: usize) -> bool {
    watchers & !sample::REQUEST_BITS == 0 && !sample::may_hold(pointer)
}

/// Calls `real`, which reallocates.
#[inline(always)]
pub fn sample_reallocation(
    old: usize,
    old_size: usize,
    size: usize,
    real: impl FnOnce() -> *mut u8,
) -> *mut u8 {
    let resizing = sample::is_asked_for().then(|| sample::reallocating::<Sampler>(old, old_size));
    let pointer = real();
    if let Some(resizing) = resizing {
        sample::reallocated::<Sampler>(resizing, pointer as usize, size);
    }
    pointer
}

pub fn enter_region(name: &str) {
    note(Note::RegionEnter, name.as_bytes());
}

pub fn exit_region() {
    note(Note::RegionExit, &[]);
}

/// `future` is the same for every poll of one future. A long name is cut.
pub fn resume_region(name: &str, future: usize) {
    const NAME_BYTES: usize = 256;
    let (mut text, length) = ([0; FUTURE_DIGITS + NAME_BYTES], name.len().min(NAME_BYTES));
    text[..FUTURE_DIGITS].copy_from_slice(&future_digits(future as u64));
    text[FUTURE_DIGITS..][..length].copy_from_slice(&name.as_bytes()[..length]);
    note(Note::RegionResume, &text[..FUTURE_DIGITS + length]);
}

pub fn suspend_region() {
    note(Note::RegionSuspend, &[]);
}

pub fn replace_region(name: &str) {
    note(Note::RegionReplace, name.as_bytes());
}

pub fn enter_untracked() {
    note(Note::UntrackedEnter, &[]);
}

pub fn exit_untracked() {
    note(Note::UntrackedExit, &[]);
}

/// An address in the calling function's frame. A local's would not do, as AddressSanitizer keeps
/// locals elsewhere.
#[inline(always)]
pub fn stack_pointer() -> usize {
    arch::registers().sp as usize
}

/// Calls `read` once, with the calling function's stack if that can be had.
#[inline(always)]
pub fn with_stack(mut read: impl FnMut(Option<CallStack>)) {
    thread_local! {
        /// A stack that reached down to here had too many frames. The unwinder remembers nothing of
        /// such a stack, so walking it at every level of a deep recursion would take minutes.
        static TOO_DEEP: Cell<Option<usize>> = const { Cell::new(None) };
    }
    let sp = stack_pointer();
    let was_read = TOO_DEEP.get().is_none_or(|too_deep| sp >= too_deep)
        && workspace::with_stack(Library::thread(), |stack| {
            TOO_DEEP.set(Some(sp).filter(|_| stack.addresses.len() >= MAX_FRAMES));
            read(NonZeroU64::new(stack.id).map(|id| CallStack { id, addresses: stack.addresses }));
        })
        .is_some();
    if !was_read {
        read(None);
    }
}
