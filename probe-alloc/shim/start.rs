//! Setting the shim up: once, at the first call that needs it, before the program has threads.

use std::ffi::{CStr, c_char, c_int};
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crate::next::{Next, Pointer};
use crate::recorder::os::elf::Elf;
use crate::recorder::os::{modules, sys};
use crate::recorder::wire::description::Hook;
use crate::recorder::wire::entry::Lifecycle;
use crate::recorder::wire::shared::ENVIRONMENT;
use crate::recorder::{builtin, sample};
use crate::{environment, host, linked, mappings, mode, patch, rebind, tls};

struct RealFunctions {
    next: Next,
    own_path: &'static CStr,
}

/// Only the call that sets `HAS_BEGUN` writes `FOUND`, so nothing ever waits for it.
static HAS_BEGUN: AtomicBool = AtomicBool::new(false);
static FOUND: OnceLock<RealFunctions> = OnceLock::new();

#[inline(always)]
fn found() -> Option<&'static RealFunctions> {
    FOUND.get().or_else(set_up)
}

/// The functions that the shim passes calls on to. `None` while they are being looked up, since `dlsym`
/// itself may allocate.
#[inline(always)]
pub fn next() -> Option<&'static Next> {
    Some(&found()?.next)
}

/// Like [`next`], without the check.
///
/// # Safety
/// [`next`] must have returned `Some` before.
#[inline(always)]
pub unsafe fn found_next() -> &'static Next {
    // SAFETY: `next` has returned `Some`, so `FOUND` is set.
    unsafe { &FOUND.get().unwrap_unchecked().next }
}

/// The path that the shim was loaded by.
pub fn own_path() -> Option<&'static CStr> {
    Some(found()?.own_path)
}

#[cold]
fn set_up() -> Option<&'static RealFunctions> {
    if HAS_BEGUN.swap(true, Relaxed) {
        return None;
    }
    let thread = tls::thread();
    let (found, escapes, watched) = thread.muted(find_and_bind)?;
    let found = FOUND.get_or_init(|| found);
    let watches_mappings = mappings::watch();
    // SAFETY: `HAS_BEGUN` lets this run once, and `pthread_create` comes here before it starts a thread.
    if unsafe { builtin::start(thread, environment::own(ENVIRONMENT)) } {
        builtin::report(thread, Lifecycle::WillReportEnd, &[]);
        if watches_mappings {
            builtin::report(thread, Lifecycle::WatchesMappings, &[]);
        }
        if escapes {
            builtin::report(thread, Lifecycle::MallocEscapes, &[]);
        }
        mode::started(watched.layouts);
    }
    watched.facts.into_iter().flatten().for_each(patch::report_watch);
    Some(found)
}

/// Also returns whether code that is bound to libc directly can escape the shim, and what was patched.
fn find_and_bind() -> Option<(RealFunctions, bool, patch::Watched)> {
    modules::run_as_shim();
    modules::use_loader();
    let next = Next::find()?;
    let is_linked = modules::is_in_executable();
    let is_ours = is_linked || stands_in_for_malloc()?;
    let is_libc_reachable = !is_linked && is_ours && next.bypassed_libc.is_none();
    let escapes = is_libc_reachable && rebind::redirect_libc_symbols(&next).is_none();
    let mut next = if is_ours && !is_linked { mode::choose(next) } else { next };
    sample::read_settings(environment::own(ENVIRONMENT));
    next.can_measure_blocks = next.usable_size.is_some_and(|usable_size| {
        locate(usable_size as Pointer).0.file_name == locate(next.allocator.malloc as Pointer).0.file_name
    });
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

/// A `Dl_info`.
#[repr(C)]
struct SymbolInfo {
    file_name: *const c_char,
    rest: [usize; 3],
}

/// The file that holds `address`, and its symbol if it has one.
fn locate(address: Pointer) -> (SymbolInfo, Option<&'static rebind::Symbol>) {
    unsafe extern "C" {
        fn dladdr1(
            address: Pointer,
            info: *mut SymbolInfo,
            symbol: *mut Option<&rebind::Symbol>,
            flags: c_int,
        ) -> c_int;
    }
    const RTLD_DL_SYMENT: c_int = 1;
    let (mut info, mut symbol) = (SymbolInfo { file_name: c"".as_ptr(), rest: [0; 3] }, None);
    // SAFETY: both outputs are writable and of the right layout.
    unsafe { dladdr1(address, &raw mut info, &raw mut symbol, RTLD_DL_SYMENT) };
    (info, symbol)
}

/// An executable that is not position-independent lists a stub of its own for a function whose
/// address it takes.
fn is_import_stub(address: Pointer) -> bool {
    locate(address).1.is_some_and(rebind::Symbol::is_undefined)
}
