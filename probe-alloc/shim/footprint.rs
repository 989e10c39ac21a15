//! Reports what the collector needs to hold the recording against the kernel's figures: where threads' stacks
//! are, how much of them was used, and the process's peak of resident memory.
//!
//! Most processes stay too small to hide anything, and only say so as they end. A larger one waits while the
//! collector reads its mappings.

use std::ffi::c_int;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::next::Pointer;
use crate::recorder::arch::Syscall;
use crate::recorder::os::{pages, procfs, sys};
use crate::recorder::transport::connection;
use crate::recorder::wire::entry::Entry;
use crate::recorder::wire::footprint::{Footprint, NOISE_BYTES, Peak};
use crate::recorder::wire::shared::Mode;
use crate::recorder::{builtin, mappings};
use crate::{pause, tls};

/// Less than this of a file is too little to matter when it is unmapped.
const LEAST_FILE_BYTES: u64 = 1 << 20;

static INHERITED_BYTES: AtomicU64 = AtomicU64::new(0);
/// How much of files the program has mapped, in all and when their resident pages were last counted.
static MAPPED_FILE_BYTES: AtomicU64 = AtomicU64::new(0);
static MAPPED_AT_LAST_COUNT: AtomicU64 = AtomicU64::new(0);
static MOST_RESIDENT_FILE_BYTES: AtomicU64 = AtomicU64::new(0);

/// Whether the collector is told of every block. Sampling sees only some, and the modes take memory of their own.
fn is_wanted() -> bool {
    connection::current().is_some_and(|shared| {
        shared.header.sample_bytes.load(Relaxed) == 0
            && shared.header.mode.load(Relaxed) == Mode::Plain as u64
    })
}

fn send(report: Footprint) -> Option<()> {
    builtin::write(tls::thread(), Entry::Footprint(report, None))
}

/// Call it once the shim has connected to the collector.
pub fn started() {
    extern "C" fn forked() {
        let resident = may_be_large().then(procfs::resident).flatten();
        MOST_RESIDENT_FILE_BYTES.store(0, Relaxed);
        INHERITED_BYTES.store(resident.map_or(0, |it| it.peak_bytes.saturating_sub(it.file_bytes)), Relaxed);
    }
    if is_wanted() {
        tls::thread().muted(|| sys::run_in_forked_child(forked));
    }
}

/// Whether the process may have had more than noise resident. `getrusage` is far cheaper than `/proc`, but its
/// peak is only an upper bound, since it includes that of the program before the latest `exec`.
fn may_be_large() -> bool {
    const RUSAGE_SELF: usize = 0;
    /// The word of a `struct rusage` that is `ru_maxrss`, in KiB.
    const MAX_RSS: usize = 4;
    let mut usage = [0_u64; 18];
    // SAFETY: the call writes one `struct rusage`, which has 18 words.
    let result = unsafe { sys::call(Syscall::GETRUSAGE, [RUSAGE_SELF, usage.as_mut_ptr() as usize]) };
    result.is_err() || usage[MAX_RSS] >= NOISE_BYTES / 1024
}

pub fn mapping_file(length: usize) {
    MAPPED_FILE_BYTES.fetch_add(length as u64, Relaxed);
}

/// Call it before the program gives up the pages of a range, which may be those of a file.
pub fn giving_up(length: usize) {
    let mapped = MAPPED_FILE_BYTES.load(Relaxed);
    let is_new = mapped.wrapping_sub(MAPPED_AT_LAST_COUNT.load(Relaxed)) >= LEAST_FILE_BYTES;
    if is_new || mapped.min(length as u64) >= LEAST_FILE_BYTES {
        MAPPED_AT_LAST_COUNT.store(mapped, Relaxed);
        count_file_pages();
    }
}

/// The kernel's high-water mark includes files, so their pages are counted before any of them go.
pub fn count_file_pages() {
    let resident = (is_wanted() && may_be_large()).then(procfs::resident).flatten();
    MOST_RESIDENT_FILE_BYTES.fetch_max(resident.map_or(0, |it| it.file_bytes), Relaxed);
}

/// Call it as the program ends. If `/proc` cannot be read, nothing is reported, and the rest stays unknown.
pub fn ending() -> Option<()> {
    if !is_wanted() {
        return None;
    } else if !may_be_large() {
        return send(Footprint::StayedSmall);
    }
    let procfs::Resident { peak_bytes: resident_bytes, file_bytes } = procfs::resident()?;
    let file_bytes = file_bytes.max(MOST_RESIDENT_FILE_BYTES.load(Relaxed));
    let peak = Peak { resident_bytes, file_bytes, inherited_bytes: INHERITED_BYTES.load(Relaxed) };
    if peak.private_bytes() < NOISE_BYTES {
        return send(Footprint::StayedSmall);
    }
    pause::until_resumed(|ticket| send(Footprint::PausedAtEnd { ticket, peak }))
}

/// The stack of a thread that is being started.
#[derive(Clone, Copy)]
pub struct Stack {
    number: u64,
    bytes: usize,
}

impl Stack {
    /// Reports where the caller starts the thread that has this place in the order of starts.
    ///
    /// # Safety
    /// `attributes` must be null, or point to an initialised `pthread_attr_t`.
    #[inline(always)]
    pub unsafe fn announce(number: u64, attributes: Pointer) -> Option<Self> {
        unsafe extern "C" {
            fn pthread_attr_init(attributes: Pointer) -> c_int;
            fn pthread_attr_getstacksize(attributes: Pointer, bytes: *mut usize) -> c_int;
        }
        is_wanted().then_some(())?;
        let (mut defaults, mut bytes) = ([0_u64; 8], 0);
        // SAFETY: `defaults` has room for a `pthread_attr_t`, and `attributes` is one unless it is null.
        unsafe {
            let attributes = if attributes.is_null() {
                pthread_attr_init(defaults.as_mut_ptr().cast());
                defaults.as_mut_ptr().cast()
            } else {
                attributes
            };
            pthread_attr_getstacksize(attributes, &raw mut bytes);
        }
        let report = Footprint::Spawning { number };
        builtin::write_with_stack(tls::thread(), |stack| Entry::Footprint(report, Some(stack)));
        Some(Self { number, bytes })
    }

    /// Call it on the new thread. libc keeps a thread's descriptor at the top of its stack.
    pub fn enter(self) {
        send(Footprint::Stack {
            number: self.number,
            top: sys::pthread_self() as u64,
            bytes: self.bytes as u64,
        });
    }

    /// Call it when the thread's function has returned, which is just before libc gives the stack's pages back.
    pub fn leave(self) {
        let page = pages::page_bytes();
        let (top, mut bytes) = (sys::pthread_self().next_multiple_of(page), 0);
        let bottom = top.saturating_sub(self.bytes.next_multiple_of(page));
        mappings::for_each_resident(bottom as u64..top as u64, &mut |run| bytes += run.end - run.start);
        send(Footprint::StackUsed { bytes });
    }
}
