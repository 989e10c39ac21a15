//! Chooses between `--inspect`, `--guard` and plain recording, and passes the program's milestones to that
//! mode.
//!
//! A mode takes the place of the allocator that the shim passes its calls on to. It therefore lies
//! beneath the recording, sees a `LockedAllocator`'s calls to `malloc` too, and costs nothing while off.

use std::ffi::{c_int, c_void};
use std::mem::offset_of;
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crate::next::Next;
use crate::patch::Handler;
use crate::recorder::transport::connection;
use crate::recorder::wire::guard::Layouts;
use crate::recorder::wire::mapping::Change;
use crate::recorder::wire::shared::{ENVIRONMENT, Header, Mode};
use crate::{environment, guard, inspect, tls};

static CHOSEN: OnceLock<Mode> = OnceLock::new();

/// The mode is read from the shared file before that is mapped, as the first allocation needs it. A variable
/// in the environment would change the figures of a program that reads them all.
fn asked_for() -> Option<Mode> {
    let word = connection::peek(environment::own(ENVIRONMENT)?, offset_of!(Header, mode))?;
    [Mode::Inspect, Mode::Guard].into_iter().find(|&mode| mode as u64 == word)
}

pub fn is_guard_asked_for() -> bool {
    asked_for() == Some(Mode::Guard)
}

/// Installs the mode that was asked for, and returns the functions to pass calls on to. Call it once.
pub fn choose(mut next: Next) -> Next {
    let installed = asked_for().filter(|mode| match mode {
        Mode::Inspect => inspect::install(&mut next).is_some(),
        Mode::Guard => {
            guard::install(&mut next);
            true
        }
        Mode::Plain => true,
    });
    CHOSEN.get_or_init(|| installed.unwrap_or_default());
    next
}

fn is(mode: Mode) -> bool {
    CHOSEN.get() == Some(&mode)
}

/// The handler that the mode wants in front of Rust's global allocator, if any.
pub fn layouts_handler() -> Option<Handler> {
    is(Mode::Guard).then_some(guard::handle_layouts)
}

/// Call it once the shim has connected to the collector.
pub fn started(layouts: Layouts) {
    if is(Mode::Inspect) {
        inspect::started();
    } else if is(Mode::Guard) {
        guard::started(layouts);
    }
}

/// Call it on the main thread, once libc is set up. Only the first call has an effect.
pub fn constructed(next: &Next) {
    unsafe extern "C" {
        fn __cxa_atexit(handler: extern "C" fn(*mut c_void), data: *mut c_void, module: *mut c_void)
        -> c_int;
    }
    extern "C" fn exiting(_: *mut c_void) {
        if is(Mode::Inspect) { inspect::exiting() } else { guard::exiting() }
    }
    static HAS_RUN: AtomicBool = AtomicBool::new(false);
    if (is(Mode::Inspect) || is(Mode::Guard)) && !HAS_RUN.swap(true, Relaxed) {
        // A handler of no module that is registered this early runs after all others, and after destructors.
        // SAFETY: `exiting` has the type that libc expects, and ignores its argument.
        tls::thread().muted(|| unsafe { __cxa_atexit(exiting, null_mut(), null_mut()) });
        if is(Mode::Inspect) { inspect::constructed() } else { guard::constructed(next.sigaction) }
    }
}

/// Call it on a new thread, before the thread's own function. `number` is its place in the order of starts.
#[inline(always)]
pub fn thread_started(number: u64, parent_tid: u32) {
    if is(Mode::Inspect) {
        inspect::thread_started(number, parent_tid);
    }
}

/// Call it just before a change to a mapping is reported.
pub fn before_mapping(change: Change) {
    if is(Mode::Inspect) {
        inspect::before_mapping(change);
    }
}

/// Call it when the program calls `_exit`, which runs no exit handlers.
pub fn exiting_at_once() {
    if is(Mode::Inspect) {
        inspect::exiting_at_once();
    } else if is(Mode::Guard) {
        guard::exiting();
    }
}
