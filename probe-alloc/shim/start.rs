//! Setting the shim up: once, at the first call that needs it, before the program has threads.

use std::cell::UnsafeCell;
use std::ffi::{CStr, c_char, c_int};
use std::mem::MaybeUninit;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::{Acquire, Release};

use crate::next::{Next, Pointer};
use crate::recorder::os::elf::Elf;
use crate::recorder::os::{modules, sys};
use crate::recorder::wire::description::Hook;
use crate::recorder::wire::entry::Lifecycle;
use crate::recorder::wire::shared::ENVIRONMENT;
use crate::recorder::{builtin, sample};
use crate::{environment, host, linked, mode, patch, rebind, tls};

struct Found(UnsafeCell<MaybeUninit<(Next, &'static CStr)>>);
// SAFETY: `STATE` orders the one write before all reads.
unsafe impl Sync for Found {}

const UNSET: u8 = 0;
const SEARCHING: u8 = 1;
const READY: u8 = 2;

static STATE: AtomicU8 = AtomicU8::new(UNSET);
static FOUND: Found = Found(UnsafeCell::new(MaybeUninit::uninit()));

#[inline(always)]
fn found() -> Option<&'static (Next, &'static CStr)> {
    // SAFETY: `FOUND` is written before the state becomes `READY`.
    (STATE.load(Acquire) == READY || set_up()).then(|| unsafe { (*FOUND.0.get()).assume_init_ref() })
}

/// `None` while they are being looked for: `dlsym` itself may allocate.
#[inline(always)]
pub fn next() -> Option<&'static Next> {
    Some(&found()?.0)
}

/// # Safety
/// [`next`] has given a result before.
#[inline(always)]
pub unsafe fn found_next() -> &'static Next {
    // SAFETY: the caller's promise.
    unsafe { &(*FOUND.0.get()).assume_init_ref().0 }
}

/// The path that the shim was loaded by.
pub fn own_path() -> Option<&'static CStr> {
    Some(found()?.1)
}

#[cold]
fn set_up() -> bool {
    if STATE.compare_exchange(UNSET, SEARCHING, Acquire, Acquire).is_err() {
        return false;
    }
    let thread = tls::thread();
    let Some((escapes, watched)) = thread.muted(find_and_bind) else { return false };
    STATE.store(READY, Release);
    // SAFETY: this runs once, and no thread can start without passing through here.
    if unsafe { builtin::start(thread, environment::value(environment::current(), ENVIRONMENT)) } {
        builtin::report(thread, Lifecycle::WillReportEnd, &[]);
        if escapes {
            builtin::report(thread, Lifecycle::MallocEscapes, &[]);
        }
        mode::started(watched.layouts);
    }
    watched.facts.into_iter().flatten().for_each(patch::tell);
    true
}

/// Returns whether code that is bound to libc directly can escape the shim, and what else is watched.
fn find_and_bind() -> Option<(bool, patch::Watched)> {
    modules::run_as_shim();
    modules::use_loader();
    let next = Next::find()?;
    let is_linked = modules::is_in_executable();
    let is_ours = is_linked || stands_in_for_malloc()?;
    let is_libc_reachable = !is_linked && is_ours && next.bypassed_libc.is_none();
    let escapes = is_libc_reachable && rebind::lead_libc_to_shim(&next).is_none();
    let mut next = if is_ours && !is_linked { mode::choose(next) } else { next };
    // SAFETY: this is the program's own environment.
    sample::read_settings(unsafe { environment::value(environment::current(), ENVIRONMENT) });
    next.can_measure_blocks = next.usable_size.is_some_and(|usable_size| {
        locate(usable_size as Pointer).0.file_name == locate(next.allocator.malloc as Pointer).0.file_name
    });
    let watched = patch::install(&mut next, mode::layouts_handler());
    host::set_hook(if is_ours || watched.has_malloc { Hook::Malloc } else { Hook::Bypassed });
    // SAFETY: the loader's name for us lasts.
    let loaded_path = || unsafe { CStr::from_ptr(locate(set_up as Pointer).0.file_name) };
    let own_path = if is_linked { linked::preloaded_shim() } else { loaded_path() };
    // SAFETY: only the thread that won the exchange gets here.
    unsafe { (*FOUND.0.get()).write((next, own_path)) };
    Some((escapes, watched))
}

fn stands_in_for_malloc() -> Option<bool> {
    // SAFETY: a null handle is `RTLD_DEFAULT`, and the name is a C string.
    let in_use = unsafe { sys::dlsym(std::ptr::null_mut(), c"malloc".as_ptr()) };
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
