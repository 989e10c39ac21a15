//! The preload shim: it records a program that has no `LockedAllocator`, by standing in for `malloc`.
//! It also stands in for the calls that start and end threads and programs, so that none goes unseen.
//!
//! The collector's build script compiles this with bare `rustc` calls and embeds the results: a shared
//! library, an object file for static executables, and with `cfg(attached)` a library to [`attach`].

#![cfg(traced)]
#![allow(clippy::missing_safety_doc, reason = "each exported function has the contract of libc's")]

#[cfg(target_arch = "x86_64")]
mod attach;
mod direct;
mod environment;
mod files;
mod footprint;
mod fork_server;
mod gate;
mod guard;
mod heap;
mod host;
mod inspect;
mod libraries;
mod linked;
mod malloc;
mod mappings;
mod mode;
mod next;
mod patch;
mod pause;
mod programs;
mod rebind;
#[allow(dead_code, reason = "parts of the recorder serve only `LockedAllocator` or the collector")]
#[path = "../src/recorder/mod.rs"]
mod recorder;
mod start;
mod stragglers;
mod thread_blocks;
mod threads;
mod tls;

use std::ffi::{c_char, c_int, c_void};

use recorder::abi::Recorder;
use recorder::os::pages;
use recorder::transport::connection;
use recorder::wire::description::Hook;

/// An attribute cannot refer to a constant, so this name repeats `RECORDER_SYMBOL`.
#[unsafe(export_name = "alloc_flame_recorder_v2")]
static RECORDER: Recorder = Recorder::of::<host::Shim>(take_over);

/// The program has a `LockedAllocator`, whose calls reach `malloc` too and must not count twice.
extern "C" fn take_over() -> bool {
    construct();
    host::set_hook(Hook::Allocator);
    malloc::step_aside();
    patch::step_aside();
    threads::introduce();
    connection::current().is_some()
}

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCT: extern "C" fn() = construct;

/// Sets the shim up, so that even a program that never allocates is reported. An earlier call to `malloc` may
/// have done so already.
extern "C" fn construct() {
    let next = start::next();
    if next.is_some() && host::listeners().sampler {
        malloc::begin_sampling();
    }
    threads::introduce();
    files::watch();
    next.into_iter().for_each(mode::constructed);
}

/// `--guard` puts its own handler in front of the program's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigaction(signal: c_int, new: *const c_void, old: *mut c_void) -> c_int {
    // SAFETY: `new` and `old` are null or point to a `struct sigaction`, as libc's function requires.
    unsafe {
        let by_libc = || Some(start::next()?.sigaction?(signal, new, old));
        guard::change_action(signal, new, old).or_else(by_libc).unwrap_or(-1)
    }
}

/// AddressSanitizer's runtime would refuse to start after a preloaded library. The shim passes every
/// call on to it, so no harm comes of that order.
#[unsafe(no_mangle)]
pub extern "C" fn __asan_default_options() -> *const c_char {
    c"verify_asan_link_order=0".as_ptr()
}
