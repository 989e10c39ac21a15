//! Finds the recorder before `main`, and sends it the notes about threads and regions.

use std::mem::transmute;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicPtr};

use crate::hook::watchers::{self, Watcher};
use crate::recorder::abi::{Host, Recorder};
use crate::recorder::mappings::redirect::redirect_imports;
use crate::recorder::mappings::report_touches;
use crate::recorder::os::{modules, sys};
use crate::recorder::thread::Thread;
use crate::recorder::usdt::Probe;
use crate::recorder::wire::description::Note;
use crate::recorder::wire::shared::{ENVIRONMENT, FORCE_MALLOC, RECORDER_SYMBOL};
use crate::recorder::{arch, builtin, calls, probes, sample};

/// This crate as the host of its own copy of the recorder.
pub struct Library;

impl Host for Library {
    #[inline(always)]
    fn thread() -> &'static Thread {
        thread_local!(static THREAD: Thread = const { Thread::new() });
        // SAFETY: the value has no destructor, so it lasts as long as its thread, and a `&Thread`
        // cannot be sent to another.
        THREAD.with(|thread| unsafe { &*std::ptr::from_ref(thread) })
    }
}

extern "C" fn take_over() -> bool {
    // SAFETY: only `start` calls this, and that runs once, before `main`.
    unsafe { builtin::start(Library::thread(), sys::environment(ENVIRONMENT)) }
}

/// The table that records every call. It is set only if a `LockedAllocator` is the global allocator.
pub static RECORDER: AtomicPtr<Recorder> = AtomicPtr::new(null_mut());
/// Set in place of [`RECORDER`] if the collector wants only samples. This crate then picks them itself.
pub static SAMPLE_RECORDER: AtomicPtr<Recorder> = AtomicPtr::new(null_mut());
/// The shim's table, while the shim goes on recording at `malloc`. It is still sent the notes.
static MALLOC_RECORDER: AtomicPtr<Recorder> = AtomicPtr::new(null_mut());
/// The table of this crate's own copy, for a static executable, which loads no shim.
static OWN_RECORDER: Recorder = Recorder::of::<Library>(take_over);

#[inline(always)]
pub fn load(recorder: &AtomicPtr<Recorder>) -> Option<&'static Recorder> {
    // SAFETY: the pointer is null or points to a static, here or in the shim.
    unsafe { transmute::<u64, Option<&Recorder>>(arch::read_word(&raw const *recorder as u64)) }
}

#[used]
#[unsafe(link_section = ".init_array.00100")]
static START: extern "C" fn() = start;

/// Runs before `main` and before other constructors.
extern "C" fn start() {
    unsafe extern "C" {
        fn _Unwind_GetIP(context: *mut std::ffi::c_void) -> usize;
    }
    calls::resample_after_fork::<Library>();
    probes::note_start();
    modules::use_loader();
    // A backtrace is printed from within the unwinder, with some 100,000 allocations whose stacks pass
    // through it.
    modules::set_unwinder(_Unwind_GetIP as *const () as u64);
    if sys::environment(ENVIRONMENT).is_none() {
        redirect_imports::<Library>();
        return;
    }
    let shim = Library::thread().muted(|| sys::global_symbol(RECORDER_SYMBOL));
    modules::set_shim(shim as u64);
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
        } else {
            redirect_imports::<Library>();
            if Probe::Sample.is_attached() {
                // The program may never have a sample to report, and the tracer must still learn of it.
                probes::introduce(Library::thread());
            }
        }
    }
}

#[used]
#[unsafe(link_section = ".fini_array")]
static END: extern "C" fn() = end;

extern "C" fn end() {
    report_touches::<Library>(Library::thread());
}

/// Set by an allocation that passes through a `LockedAllocator` while the thread is muted.
pub static SAW_TRIAL: AtomicBool = AtomicBool::new(false);

/// Makes a trial allocation, which no probe reports and the shim leaves out.
fn is_global_allocator() -> bool {
    let _watcher = Watcher::new();
    let tell_shim = |what| load(&MALLOC_RECORDER).into_iter().for_each(|_| note(what, &[]));
    tell_shim(Note::UntrackedEnter);
    Library::thread().muted(|| drop(std::hint::black_box(Box::new(0_u8))));
    tell_shim(Note::UntrackedExit);
    SAW_TRIAL.load(Relaxed)
}

pub fn note(note: Note, text: &[u8]) {
    if let Some(recorder) = load(&RECORDER).or(load(&SAMPLE_RECORDER)).or(load(&MALLOC_RECORDER)) {
        // SAFETY: the pointer and the length are those of the slice `text`.
        unsafe { (recorder.note)(note, text.as_ptr(), text.len()) };
    }
    if load(&MALLOC_RECORDER).is_none() {
        probes::note(Library::thread(), note, text);
    }
}

/// Sends the thread's whole name if the kernel's may be cut. That has 15 bytes, which tests often share.
#[cold]
pub fn send_full_name() {
    let [.., last_byte, _terminator] = sys::thread_name();
    if last_byte != 0
        && let Some(name) = std::thread::current().name()
    {
        note(Note::FullName, name.as_bytes());
    }
}
