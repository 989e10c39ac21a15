//! Loading and unloading libraries.

use std::ffi::{c_int, c_long};

use crate::next::{Pointer, Text};
use crate::recorder::os::modules;
use crate::recorder::wire::description::Hook;
use crate::recorder::wire::entry::Lifecycle;
use crate::recorder::{builtin, process};
use crate::{start, tls};

/// Counts the unload, because other code may then be loaded at the library's addresses.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlclose(handle: Pointer) -> c_int {
    let Some(real) = start::next().and_then(|next| next.dlclose) else { return -1 };
    // SAFETY: `handle` must be one that libc's `dlclose` takes, and goes to it unchanged.
    let status = unsafe { real(handle) };
    modules::note_unload();
    status
}

/// A namespace other than the program's has a libc of its own, and no shim.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlmopen(namespace: c_long, path: Text, flags: c_int) -> Pointer {
    const LM_ID_BASE: c_long = 0;
    let Some(real) = start::next().and_then(|next| next.dlmopen) else { return std::ptr::null_mut() };
    if namespace != LM_ID_BASE && process::is_hooked_at(Hook::Malloc) {
        builtin::report(tls::thread(), Lifecycle::MallocEscapes, &[]);
    }
    // SAFETY: the program's arguments go to libc unchanged. As a tail call, this searches the caller's paths.
    unsafe { real(namespace, path, flags) }
}
