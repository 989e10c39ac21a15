//! What the core keeps per process. It lives in memory that a fork wipes, which is how a child
//! notices that it is one, however it was made.

use std::ptr::null_mut;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU8, AtomicU32, AtomicU64};
use std::time::SystemTime;

use super::probes::SEMAPHORES;
use super::{build_id, sys, wire};

pub struct Process {
    /// Tells this run of this program from every other; 0 until it is set up. The low byte is the
    /// hook, so that a change of hook has every thread introduce itself again.
    token: AtomicU64,
    pub pid: AtomicU32,
    pub build_id: AtomicU64,
    /// How often each probe has fired.
    pub sequences: [AtomicU32; SEMAPHORES],
}

static UNWIPED: Process = Process {
    token: AtomicU64::new(0),
    pid: AtomicU32::new(0),
    build_id: AtomicU64::new(0),
    sequences: [const { AtomicU32::new(0) }; SEMAPHORES],
};
static CURRENT: AtomicPtr<Process> = AtomicPtr::new(null_mut());
static HOOK: AtomicU8 = AtomicU8::new(crate::FIRST_HOOK);

/// The process's token, or 0 while it is not set up.
#[inline(always)]
pub fn token() -> u64 {
    // SAFETY: the pointer is null or points to a `Process` that is never unmapped.
    unsafe { CURRENT.load(Acquire).as_ref() }.map_or(0, |process| process.token.load(Acquire))
}

/// The process, set up if need be.
pub fn current() -> &'static Process {
    if CURRENT.load(Acquire).is_null() {
        let page = sys::undisturbed(|| sys::map_wiped_on_fork(size_of::<Process>()));
        let process = page.map_or((&raw const UNWIPED).cast_mut(), |page| page.as_ptr().cast());
        // The loser of a race leaks one page.
        let _ = CURRENT.compare_exchange(null_mut(), process, Release, Acquire);
    }
    // SAFETY: the pointer is set by now, and zeroed memory is a valid `Process`.
    let process = unsafe { &*CURRENT.load(Acquire) };
    if process.token.load(Acquire) == 0 {
        let pid = sys::getpid() as u32;
        process.pid.store(pid, Relaxed);
        // SAFETY: our own ELF header is mapped, and starts a page.
        process.build_id.store(unsafe { build_id::read(build_id::own_header()) }, Relaxed);
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64;
        let token = (wire::mix(now, pid.into()) | 1) << 8 | u64::from(HOOK.load(Relaxed));
        let _ = process.token.compare_exchange(0, token, Release, Acquire);
    }
    process
}

#[inline(always)]
#[allow(dead_code, reason = "only the shim changes its hook")]
pub fn hook() -> u8 {
    HOOK.load(Relaxed)
}

/// Changes the hook, before the program has started a thread.
#[allow(dead_code, reason = "only the shim changes its hook")]
pub fn set_hook(hook: u8) {
    HOOK.store(hook, Relaxed);
    let token = &current().token;
    token.store(token.load(Relaxed) & !0xff | u64::from(hook), Release);
}

/// Whether this copy of the core is part of the executable, as opposed to a library.
pub fn is_in_executable() -> bool {
    const AT_PHDR: std::ffi::c_ulong = 3;
    sys::getauxval(AT_PHDR).wrapping_sub(build_id::own_header()) < 4096
}
