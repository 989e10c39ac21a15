//! Loading and unloading libraries.

use std::ffi::{c_int, c_long, c_void};
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

use crate::next::{Pointer, Text};
use crate::recorder::os::modules;
use crate::recorder::wire::description::Hook;
use crate::recorder::wire::entry::Lifecycle;
use crate::recorder::{builtin, process};
use crate::{footprint, next, patch, start, tls};

/// The start-up code of every library calls this hook of gprof's, if it exists, before the library's
/// constructors. So the shim is set up before one of those can use an allocator other than `malloc`.
#[unsafe(no_mangle)]
pub extern "C" fn __gmon_start__() {
    start::next();
}

#[used]
#[unsafe(link_section = ".fini_array")]
static DESTRUCT: extern "C" fn() = {
    extern "C" fn destruct() {
        patch::libraries::report_missed();
    }
    destruct
};

type Dlopen = unsafe extern "C" fn(Text, c_int) -> Pointer;

/// Few programs load a library, so libc's function is looked up only here. This is not inlined, because a
/// caller whose variables it could borrow might not end in a tail call.
#[inline(never)]
fn prepare_load() -> Option<Dlopen> {
    start::next();
    patch::libraries::before_load();
    static REAL: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());
    if REAL.load(Relaxed).is_null() {
        let real: Dlopen = tls::thread().muted(|| next::find(c"dlopen"))?;
        REAL.store(real as Pointer, Relaxed);
    }
    // SAFETY: the pointer is libc's `dlopen`.
    Some(unsafe { std::mem::transmute::<Pointer, Dlopen>(REAL.load(Relaxed)) })
}

/// Makes sure that the shim hears of the library before its code runs.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlopen(path: Text, flags: c_int) -> Pointer {
    let Some(real) = prepare_load() else { return std::ptr::null_mut() };
    // SAFETY: the program's arguments go to libc unchanged. As a tail call, this searches the caller's paths.
    unsafe { real(path, flags) }
}

/// Counts the unload, because other code may then be loaded at the library's addresses.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlclose(handle: Pointer) -> c_int {
    let Some(real) = start::next().and_then(|next| next.dlclose) else { return -1 };
    patch::libraries::report_missed();
    footprint::count_file_pages();
    // SAFETY: `handle` must be one that libc's `dlclose` takes, and goes to it unchanged.
    let status = unsafe { real(handle) };
    modules::note_unload();
    patch::libraries::report_missed();
    status
}

/// A namespace other than the program's has a libc of its own, and no shim.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlmopen(namespace: c_long, path: Text, flags: c_int) -> Pointer {
    const LM_ID_BASE: c_long = 0;
    let Some(real) = start::next().and_then(|next| next.dlmopen) else { return std::ptr::null_mut() };
    prepare_load();
    if namespace != LM_ID_BASE && process::is_hooked_at(Hook::Malloc) {
        builtin::report(tls::thread(), Lifecycle::MallocEscapes, &[]);
    }
    // SAFETY: the program's arguments go to libc unchanged. As a tail call, this searches the caller's paths.
    unsafe { real(namespace, path, flags) }
}
