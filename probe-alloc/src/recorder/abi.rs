//! The table of functions through which a `LockedAllocator` reaches the builtin recorder.
//!
//! Where the shim is loaded, the program uses the shim's table, because the shim is optimised even when
//! the tests are not. The two may be built by different compilers, so the table has C's layout. After any
//! change to it, raise the number in [`RECORDER_SYMBOL`](super::wire::shared::RECORDER_SYMBOL).

use super::builtin;
use super::thread::Thread;
use super::wire::description::Note;
use super::wire::guard::GuardReport;
use super::wire::mapping::Change;
use super::wire::sample::Sample;

/// `allocated` and `sampled` return true once on each thread, to ask for the thread's full name.
#[repr(C)]
pub struct Recorder {
    /// Asks the recorder to stop watching `malloc`, and returns whether a collector is reading.
    pub take_over: extern "C" fn() -> bool,
    pub allocated: extern "C" fn(pointer: usize, size: usize) -> bool,
    /// Reports, with a stack, that the free which follows may be a wrong one.
    pub suspect_free: extern "C" fn(pointer: usize, size: usize),
    pub freeing: extern "C" fn(pointer: usize),
    pub reallocating: extern "C" fn(old: usize),
    pub reallocated: extern "C" fn(pointer: usize, size: usize, old: usize, old_size: usize),
    /// Takes the result of [`Sample::encode`].
    pub sampled: extern "C" fn(words: &[u64; 4]) -> bool,
    /// `text` must point to `length` readable bytes.
    pub note: unsafe extern "C" fn(note: Note, text: *const u8, length: usize),
}

/// The crate that a copy of the recorder is compiled into: the library or the shim.
pub trait Host {
    fn thread() -> &'static Thread;
    /// Sends a note to this copy of the recorder.
    fn note(note: Note, text: &[u8]) {
        builtin::note(Self::thread(), note, text);
    }
    /// Called just before a change to a mapping is reported.
    fn before_mapping(_: Change) {}
    /// Whether this copy's probes speak for the process.
    fn fires_probes() -> bool {
        true
    }
}

impl Recorder {
    /// The table that leads to the copy of the recorder in `H`.
    pub const fn of<H: Host>(take_over: extern "C" fn() -> bool) -> Self {
        Self {
            take_over,
            allocated: allocated::<H>,
            suspect_free: suspect_free::<H>,
            freeing: freeing::<H>,
            reallocating: reallocating::<H>,
            reallocated: reallocated::<H>,
            sampled: sampled::<H>,
            note: note::<H>,
        }
    }
}

extern "C" fn allocated<H: Host>(pointer: usize, size: usize) -> bool {
    if !H::thread().builtin.has_full_name.get() {
        return first_allocated::<H>(pointer, size);
    }
    builtin::allocated(H::thread(), pointer, size);
    false
}

#[cold]
#[inline(never)]
extern "C" fn first_allocated<H: Host>(pointer: usize, size: usize) -> bool {
    builtin::allocated(H::thread(), pointer, size);
    !H::thread().builtin.has_full_name.replace(true)
}

extern "C" fn suspect_free<H: Host>(pointer: usize, size: usize) {
    let report = GuardReport::Suspected { pointer: pointer as u64, size: size as u64 };
    builtin::report_with_stack(H::thread(), report);
}

extern "C" fn freeing<H: Host>(pointer: usize) {
    builtin::freeing(H::thread(), pointer);
}

extern "C" fn reallocating<H: Host>(old: usize) {
    builtin::reallocating(H::thread(), old);
}

extern "C" fn reallocated<H: Host>(pointer: usize, size: usize, old: usize, old_size: usize) {
    builtin::reallocated(H::thread(), pointer, size, old, old_size);
}

extern "C" fn sampled<H: Host>(words: &[u64; 4]) -> bool {
    let Some(sample) = Sample::decode(*words) else { return false };
    builtin::sampled(H::thread(), sample);
    sample.has_stack() && !H::thread().builtin.has_full_name.replace(true)
}

/// # Safety
/// `text` must point to `length` readable bytes.
unsafe extern "C" fn note<H: Host>(note: Note, text: *const u8, length: usize) {
    // SAFETY: `text` points to `length` readable bytes, as `Recorder::note` requires.
    H::note(note, unsafe { std::slice::from_raw_parts(text, length) });
}
