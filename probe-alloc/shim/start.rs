//! Setting the shim up: once, at the first call that needs it, before the program has threads.

use std::ffi::CStr;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr};

use crate::next::{Next, Pointer};
use crate::rebind::locate;
use crate::recorder::os::elf::Elf;
use crate::recorder::os::{modules, sys};
use crate::recorder::wire::description::Hook;
use crate::recorder::wire::entry::Lifecycle;
use crate::recorder::wire::shared::ENVIRONMENT;
use crate::recorder::{builtin, sample};
use crate::{environment, footprint, host, linked, mappings, mode, patch, rebind, tls};

struct RealFunctions {
    next: Next,
    own_path: &'static CStr,
}

/// Only the call that sets `HAS_BEGUN` writes `FOUND`, so nothing ever waits for it.
static HAS_BEGUN: AtomicBool = AtomicBool::new(false);
static FOUND: OnceLock<RealFunctions> = OnceLock::new();
/// Null at first, then the functions in `FOUND`, and later perhaps those that [`pass_through_slots`] makes.
static NEXT: AtomicPtr<Next> = AtomicPtr::new(std::ptr::null_mut());

/// The functions that the shim passes calls on to. `None` while they are being looked up, since `dlsym`
/// itself may allocate.
#[inline(always)]
pub fn next() -> Option<&'static Next> {
    // SAFETY: the pointer is null or points into a static that no longer changes.
    unsafe { NEXT.load(Acquire).as_ref() }.or_else(set_up)
}

/// Like [`next`], without the check.
///
/// # Safety
/// [`next`] must have returned `Some` before.
#[inline(always)]
pub unsafe fn found_next() -> &'static Next {
    // SAFETY: `next` has returned `Some`, so `NEXT` points into a static that no longer changes.
    unsafe { &*NEXT.load(Acquire) }
}

fn publish(next: &'static Next) {
    NEXT.store(std::ptr::from_ref(next).cast_mut(), Release);
}

/// Has `add_slots` change the functions, unless they lead through slots already. A library with a global
/// allocator needs that, and may be loaded while other threads are using the present ones.
fn pass_through_slots(add_slots: &dyn Fn(&mut Next) -> Option<()>) -> Option<()> {
    static WITH_SLOTS: OnceLock<Next> = OnceLock::new();
    let mut next = *next()?;
    if !next.passes_through_slots {
        add_slots(&mut next)?;
        publish(WITH_SLOTS.get_or_init(|| next));
    }
    Some(())
}

/// The path that the shim was loaded by.
pub fn own_path() -> Option<&'static CStr> {
    next().and(FOUND.get()).map(|found| found.own_path)
}

#[cold]
fn set_up() -> Option<&'static Next> {
    if HAS_BEGUN.swap(true, Relaxed) {
        return None;
    }
    let thread = tls::thread();
    let (found, escapes, watched) = thread.muted(find_and_bind)?;
    publish(&FOUND.get_or_init(|| found).next);
    let watches_mappings = mappings::watch();
    // A static executable is never a server, and with musl it could not find its arguments.
    if !modules::is_in_executable() {
        // SAFETY: this runs before `main`, and `pthread_create` comes here before it starts a thread.
        unsafe { crate::fork_server::serve() };
    }
    // SAFETY: `HAS_BEGUN` lets this run once, and `pthread_create` comes here before it starts a thread.
    if unsafe { builtin::start(thread, environment::own(ENVIRONMENT)) } {
        builtin::report(thread, Lifecycle::WillReportEnd, &[]);
        if watches_mappings {
            builtin::report(thread, Lifecycle::WatchesMappings, &[]);
        }
        if escapes {
            builtin::report(thread, Lifecycle::MallocEscapes, &[]);
        }
        footprint::started();
        mode::started(watched.layouts);
    }
    watched.report();
    patch::libraries::watch_loaded(pass_through_slots);
    next()
}

/// Also returns whether code that is bound to libc directly can escape the shim, and what was patched.
fn find_and_bind() -> Option<(RealFunctions, bool, patch::Watched)> {
    modules::run_as_shim();
    modules::use_loader();
    let mut next = Next::find()?;
    let is_linked = modules::is_in_executable();
    let is_ours = is_linked || stands_in_for_malloc()?;
    let is_libc_reachable = !is_linked && is_ours && next.bypassed_libc.is_none();
    let mut escapes = is_libc_reachable && rebind::redirect_libc_symbols(&next).is_none();
    sample::read_settings(environment::own(ENVIRONMENT));
    // A static executable has one C library, and no loader to ask. musl even lacks the function that does so.
    next.can_measure_blocks = next.usable_size.is_some_and(|usable_size| {
        is_linked
            || locate(usable_size as Pointer).0.file_name
                == locate(next.allocator.malloc as Pointer).0.file_name
    });
    if is_ours && !is_linked {
        patch::libraries::watch_provider(&mut next, mode::is_guard_asked_for);
        escapes |= next.bypassed_libc.is_some() && patch::libraries::watch_bypassed_libc(&mut next).is_none();
        next = mode::choose(next);
    }
    let watched = patch::install(&mut next, mode::layouts_handler());
    host::set_hook(if is_ours || watched.has_malloc { Hook::Malloc } else { Hook::Bypassed });
    // SAFETY: `dladdr1` gives the loader's own C string, which lasts while the shim is loaded.
    let loaded_path = || unsafe { CStr::from_ptr(locate(set_up as Pointer).0.file_name) };
    let own_path = if is_linked { linked::preloaded_shim() } else { loaded_path() };
    Some((RealFunctions { next, own_path }, escapes, watched))
}

fn stands_in_for_malloc() -> Option<bool> {
    let in_use = sys::global_symbol(c"malloc");
    Some(Elf::own()?.segment_at(in_use as u64).is_some() || is_import_stub(in_use))
}

/// An executable that is not position-independent lists a stub of its own for a function whose
/// address it takes.
fn is_import_stub(address: Pointer) -> bool {
    locate(address).1.is_some_and(rebind::Symbol::is_undefined)
}
