//! Telling an output about a thread: its start, its names, its regions and its end.

use std::ffi::{c_uint, c_void};
use std::mem::MaybeUninit;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use super::probes::Probe;
use super::thread::Thread;
use super::wire::{LATE, REPEATED, kind};
use super::workspace::{self, with_workspace};
use super::{Output, process, sys};

/// An idle process cannot see a tracer leave and another come. So after a silence this long, a
/// thread takes its listener for a new one and describes everything again.
const SILENCE: Duration = Duration::from_millis(50);

static STARTED_UNHEARD: AtomicBool = AtomicBool::new(false);

/// Call it as the program starts, so that a tracer that comes later is told what it has missed.
pub fn note_start() {
    STARTED_UNHEARD.store(!Output::Probes.is_heard(), Relaxed);
}

/// Introduces the thread, unless `output` knows it. Every other record comes after this.
#[inline(always)]
pub fn ensure_introduced(thread: &Thread, output: Output) {
    if output == Output::Probes {
        notice_new_tracer(thread);
    }
    if !is_introduced(thread, output) {
        introduce(thread, output);
    }
}

#[inline(always)]
pub fn is_introduced(thread: &Thread, output: Output) -> bool {
    let token = process::token();
    token != 0 && token == output.listener(thread).token.get()
}

fn notice_new_tracer(thread: &Thread) {
    let tracers = u32::from(Probe::Context.tracers()) << 16 | u32::from(Probe::Stack.tracers());
    let before = thread.tracers.replace(tracers);
    if tracers == 0 {
        return;
    }
    let now = Instant::now();
    let last = thread.last_fired.replace(MaybeUninit::new(now));
    // SAFETY: the time was set by the call that made `tracers` non-zero.
    if before != tracers || now.saturating_duration_since(unsafe { last.assume_init() }) > SILENCE {
        Output::Probes.listener(thread).token.set(0);
    }
}

#[cold]
fn introduce(thread: &Thread, output: Output) {
    thread.quietly(|| {
        let pid = process::current().pid.load(Relaxed);
        let token = process::token();
        let listener = output.listener(thread);
        let earlier_image = thread.image.replace(token >> 8);
        if earlier_image != token >> 8 {
            // A new thread, or the one thread of a forked child.
            let earlier_tid = thread.tid.replace(sys::thread_id());
            if earlier_image != 0 {
                thread.parent.set(earlier_tid);
            }
            thread.sequences.iter().for_each(|sequence| sequence.set(0));
            thread.listeners.iter().for_each(|listener| listener.has_met.set(false));
        }
        listener.token.set(token);
        listener.has_full_name.set(false);
        listener.short_name.set([0; 16]);
        listener.describer.set(0);
        watch_for_end(thread);

        let repeated = if listener.has_met.replace(true) { REPEATED } else { 0 };
        let late = if output == Output::Probes && STARTED_UNHEARD.load(Relaxed) { LATE } else { 0 };
        let ids = u64::from(thread.parent.get()) << 32 | u64::from(pid);
        output.write(thread, Probe::Context, kind::THREAD, [ids, token >> 8, token & 0xff | repeated | late]);
        with_workspace(thread, |workspace| {
            let path = sys::read_link(c"/proc/thread-self/exe", &mut workspace.line);
            output.write_text(thread, Probe::Context, kind::PROGRAM, [0; 3], path);
        });
        update_short_name(thread, output);
    });
}

/// Sends the kernel's name for the thread if it has changed. Call it inside [`Thread::quietly`].
pub fn update_short_name(thread: &Thread, output: Output) {
    let name = sys::thread_name();
    if output.listener(thread).short_name.replace(name) != name {
        output.write_text(thread, Probe::Context, kind::SHORT_NAME, [0; 3], &name);
    }
}

/// Sends a thread's full name, or a region's start or end.
pub fn note(thread: &Thread, output: Output, kind: u8, text: &[u8]) {
    if output.is_heard() && !thread.muted.get() {
        ensure_introduced(thread, output);
        if text.is_empty() {
            output.write(thread, Probe::Context, kind, [0; 3]);
        } else {
            thread.quietly(|| output.write_text(thread, Probe::Context, kind, [0; 3], text));
        }
    }
}

/// The pthread key plus one, or 0 before it is made.
static KEY: AtomicU64 = AtomicU64::new(0);

/// Arranges for the thread's end to be noticed. Call it inside [`Thread::quietly`].
pub fn watch_for_end(thread: &Thread) {
    if KEY.load(Acquire) == 0 {
        let mut key = 0;
        // SAFETY: `key` is writable. The loser of a race leaks its key.
        if unsafe { sys::pthread_key_create(&raw mut key, destructor) } == 0 {
            let _ = KEY.compare_exchange(0, u64::from(key) + 1, AcqRel, Acquire);
        }
    }
    if !thread.is_watched.replace(true) {
        arm(1);
    }
}

fn arm(round: usize) {
    if let Some(key) = KEY.load(Acquire).checked_sub(1) {
        // SAFETY: the key exists, and its value is never dereferenced.
        unsafe { sys::pthread_setspecific(key as c_uint, round as *const c_void) };
    }
}

/// libc runs key destructors in up to four rounds. Waiting for the last lets the others, std's
/// among them, free their blocks while the thread still counts as running.
unsafe extern "C" fn destructor(round: *mut c_void) {
    if (round as usize) < 4 {
        return arm(round as usize + 1);
    }
    let thread = crate::current_thread();
    thread.quietly(|| {
        for output in [Output::Ring, Output::Probes] {
            if output.is_heard() && output.listener(thread).token.get() == process::token() {
                update_short_name(thread, output);
                output.write(thread, Probe::Context, kind::THREAD_END, [0; 3]);
            }
        }
    });
    workspace::retire(thread);
}
