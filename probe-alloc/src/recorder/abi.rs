//! The table through which a `LockedAllocator` reaches the builtin recorder.
//!
//! Where the shim is loaded, that is the shim's: it is optimised even when the tests are not, and
//! it is as new as the collector. It is looked up by a name that has its version in it.

use std::num::NonZeroU64;

use super::builtin;
use super::thread::Thread;
use super::wire::description::Note;
use super::wire::guard::GuardReport;
use super::wire::sample::Sample;

/// A `kind` of note that is no [`Note`]. Its text is the pointer and the size of a free that may be wrong.
pub const DOUBTFUL_FREE: u8 = 128;
/// Likewise. Its text is the words of a [`Sample`].
pub const SAMPLE: u8 = 129;

#[repr(C)]
pub struct Recorder {
    /// Asks the recorder to stop watching `malloc`, and says whether a collector is reading.
    pub take_over: extern "C" fn() -> bool,
    /// Returns true the first time on each thread, to ask for the thread's full name.
    pub allocated: extern "C" fn(pointer: usize, size: usize) -> bool,
    pub freeing: extern "C" fn(pointer: usize),
    pub reallocating: extern "C" fn(pointer: usize, size: usize),
    pub reallocated: extern "C" fn(pointer: usize, size: usize),
    /// `kind` is a [`Note`], and `text` points to `length` bytes.
    pub note: unsafe extern "C" fn(kind: u8, text: *const u8, length: usize),
}

/// What a table needs from the crate that this core is compiled into.
pub trait Host {
    fn thread() -> &'static Thread;
    fn take_over() -> bool;
    fn note(note: Note, text: &[u8]);
}

impl Recorder {
    /// A table for this copy of the core.
    pub const fn of<H: Host>() -> Self {
        Self {
            take_over: take_over::<H>,
            allocated: allocated::<H>,
            freeing: freeing::<H>,
            reallocating: reallocating::<H>,
            reallocated: reallocated::<H>,
            note: note::<H>,
        }
    }
}

extern "C" fn take_over<H: Host>() -> bool {
    H::take_over()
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

extern "C" fn freeing<H: Host>(pointer: usize) {
    builtin::freeing(H::thread(), pointer);
}

extern "C" fn reallocating<H: Host>(pointer: usize, size: usize) {
    builtin::reallocating(H::thread(), pointer, NonZeroU64::new(size as u64));
}

extern "C" fn reallocated<H: Host>(pointer: usize, size: usize) {
    builtin::reallocated(H::thread(), pointer, size);
}

unsafe extern "C" fn note<H: Host>(kind: u8, text: *const u8, length: usize) {
    // SAFETY: the caller passes the parts of a slice.
    let text = unsafe { std::slice::from_raw_parts(text, length) };
    if let Some(note) = Note::decode(kind) {
        H::note(note, text);
    } else if let (DOUBTFUL_FREE, &[pointer, size]) = (kind, text.as_chunks().0) {
        let [pointer, size] = [pointer, size].map(u64::from_ne_bytes);
        builtin::report_with_stack(H::thread(), GuardReport::Suspected { pointer, size });
    } else if let (SAMPLE, &[a, b, c, d]) = (kind, text.as_chunks().0)
        && let Some(sample) = Sample::decode([a, b, c, d].map(u64::from_ne_bytes))
    {
        builtin::sampled(H::thread(), sample);
    }
}
