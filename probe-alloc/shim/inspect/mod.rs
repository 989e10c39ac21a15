//! The shim's part of `--inspect`. The collector does the rest, from outside.
//!
//! `calls` stands in for libc's allocator. It takes each `block` from libc or from the `slots`, fills
//! it with a pattern, and counts what is left of that when it is freed. `copies` sees which blocks
//! `memcpy` fills. `pauses` holds a thread while the collector scans the heap, and at the end of each
//! of the `windows`.

mod block;
mod calls;
mod copies;
mod pauses;
mod pins;
mod slots;
mod windows;

use std::ffi::c_int;
use std::num::NonZeroU64;
use std::sync::OnceLock;

pub use calls::{before_mapping, install};

use crate::recorder::os::sys;
use crate::recorder::thread::AtEnd;
use crate::recorder::wire::inspect::{Inspection, Pause, Serial};
use crate::recorder::{arch, workspace};
use crate::{stragglers, tls};

/// The distance from a thread's descriptor to the executable's thread-locals, if it has any.
static PROGRAM_TLS_OFFSET: OnceLock<Option<u64>> = OnceLock::new();

unsafe extern "C" {
    /// The first two words of a `Dl_info` are the file's name and address.
    fn dladdr(address: u64, info: &mut [u64; 4]) -> c_int;
}

pub fn started() {
    pauses::begin();
    if stragglers::is_test_binary() {
        windows::skip_main_thread();
    }
}

pub fn constructed() {
    let tls = tls::thread().muted(crate::patch::executables_thread_locals);
    PROGRAM_TLS_OFFSET.get_or_init(|| (tls != 0).then(|| tls.wrapping_sub(sys::pthread_self() as u64)));
    describe_thread(arch::registers().sp);
    tls::thread().muted(copies::trace);
}

/// It is inlined, so that the thread's own function has its frame below the stack pointer that this reads.
#[inline(always)]
pub fn thread_started(number: u64, parent_tid: u32) {
    tls::thread().serial.set(Serial::before_first_of(number));
    describe_thread(arch::registers().sp);
    if stragglers::is_test_binary() && parent_tid == sys::process_id() {
        windows::start_run();
        tls::thread().call_at_end(AtEnd::TellMode, |_| pauses::pause(Pause::ThreadEnd));
    }
}

fn describe_thread(stack_top: u64) {
    let descriptor = sys::pthread_self() as u64;
    let offset = PROGRAM_TLS_OFFSET.get().copied().flatten();
    let program_tls = offset.and_then(|offset| NonZeroU64::new(descriptor.wrapping_add(offset)));
    let own = std::ptr::from_ref(tls::thread());
    let shim_tls = (own as u64, own.wrapping_add(1) as u64);
    copies::thread_started(stack_top);
    pauses::send_time();
    pauses::send(Inspection::Thread { descriptor, stack_top, program_tls, shim_tls });
}

pub fn exiting() {
    pauses::pause(if has_main_returned() { Pause::Return } else { Pause::Exit });
}

pub fn exiting_at_once() {
    pauses::pause(Pause::Exit);
}

/// Once `main` has returned, the stack has only the entry point and frames of libc and the shim. Pointers
/// that `main` left in their gaps then keep no block alive.
fn has_main_returned() -> bool {
    let module_of = |address| {
        let mut info = [0; 4];
        // SAFETY: `info` has the size of a `Dl_info`.
        unsafe { dladdr(address, &mut info) };
        info[1]
    };
    let ours = [exiting as *const () as u64, calls::in_libc()].map(module_of);
    let count_others =
        |addresses: &[u64]| addresses.iter().filter(|&&at| !ours.contains(&module_of(at))).count();
    sys::thread_id() == sys::process_id()
        && workspace::with_stack(tls::thread(), |stack| !stack.is_cut && count_others(stack.addresses) <= 1)
            == Some(true)
}
