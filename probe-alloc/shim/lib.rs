//! The preload shim: it traces a program that has no `LockedAllocator`, by standing in for `malloc`.
//!
//! The collector's build script compiles this with one `rustc` call and embeds the result.

#![cfg(traced)]

mod malloc;
mod next;
mod threads;
#[allow(dead_code, reason = "parts of the core serve only `LockedAllocator`")]
#[path = "../src/trace/mod.rs"]
mod trace;

use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::SeqCst;

use threads::current_thread;
use trace::recorder::Recorder;
use trace::unwind::UNLOADS;
use trace::wire::hook;
use trace::{Output, announce, process, ring};

const FIRST_HOOK: u8 = hook::MALLOC;
const SEES_UNLOADS: bool = true;

#[unsafe(export_name = "alloc_flame_recorder_v1")]
static RECORDER: Recorder = Recorder::new(take_over, note);

/// The program has a `LockedAllocator`, whose calls reach `malloc` too and must not count twice.
extern "C" fn take_over() -> bool {
    start();
    process::set_hook(hook::ALLOCATOR);
    malloc::step_aside();
    threads::introduce();
    ring::current().is_some()
}

unsafe extern "C" fn note(kind: u8, text: *const u8, length: usize) {
    // SAFETY: `Recorder::note` takes the parts of a slice.
    let text = unsafe { std::slice::from_raw_parts(text, length) };
    announce::note(current_thread(), Output::Ring, kind, text);
    if process::hook() == hook::MALLOC {
        announce::note(current_thread(), Output::Probes, kind, text);
    }
}

#[used]
#[unsafe(link_section = ".init_array")]
static START: extern "C" fn() = start;

/// Has even a program that never allocates show up. An earlier `malloc` sets things up itself.
extern "C" fn start() {
    next::get();
    threads::introduce();
}

/// Once a library is gone, other code may be loaded at its addresses.
///
/// # Safety
/// As for libc's `dlclose`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlclose(handle: *mut c_void) -> c_int {
    let Some(real) = next::get().and_then(|next| next.dlclose) else { return -1 };
    // SAFETY: the caller's promise.
    let status = unsafe { real(handle) };
    UNLOADS.fetch_add(1, SeqCst);
    status
}
