//! Tells the collector that a program may have changed a file. A later run can then find what this one left,
//! such as a cache, so the two are not independent samples.
//!
//! An allocator or a sanitizer may open files while the shim is being set up, so these stand-ins do not
//! depend on that set-up.

use std::ffi::{CStr, c_int, c_uint, c_void};
use std::ptr::NonNull;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicPtr};

use crate::next::{Pointer, Text, find};
use crate::recorder::os::modules;
use crate::recorder::transport::connection;

/// `O_WRONLY`, `O_RDWR` and `O_CREAT`.
const WRITING_FLAGS: c_int = 0o1 | 0o2 | 0o100;

/// Remembers a change that was made before the collector could be told.
static HAS_CHANGED: AtomicBool = AtomicBool::new(false);

fn note_change() {
    HAS_CHANGED.store(true, Relaxed);
    connection::current().into_iter().for_each(|shared| shared.header.changes_files.store(1, Relaxed));
}

/// The function that a stand-in passes its calls on to, which is looked up on first use.
fn next(known: &AtomicPtr<c_void>, name: &str) -> Option<Pointer> {
    if known.load(Relaxed).is_null() {
        let found: NonNull<c_void> = find(CStr::from_bytes_with_nul(name.as_bytes()).ok()?)?;
        known.store(found.as_ptr(), Relaxed);
    }
    Some(known.load(Relaxed))
}

/// # Safety
/// `mode` must be a C string.
unsafe fn is_writing_mode(mode: Text) -> bool {
    // SAFETY: `mode` is a C string.
    unsafe { CStr::from_ptr(mode) }.to_bytes().iter().any(|letter| b"wa+".contains(letter))
}

/// Defines stand-ins that note a change if their condition holds. `open` and `openat` are variadic in C, but
/// both supported processors pass their last argument as they would a fixed one.
macro_rules! watched {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty, if $changes:expr, else $failure:expr;)*) => {
        $(
            mod $name {
                use super::*;

                static NEXT: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());

                pub fn real() -> Option<Pointer> {
                    next(&NEXT, concat!(stringify!($name), "\0"))
                }
            }

            #[unsafe(no_mangle)]
            pub unsafe extern "C" fn $name($($argument: $type),*) -> $result {
                type Real = unsafe extern "C" fn($($type),*) -> $result;
                let Some(real) = $name::real() else { return $failure };
                // SAFETY: the arguments must be valid for libc's function of this name, whose type is `Real`.
                unsafe {
                    if $changes {
                        note_change();
                    }
                    std::mem::transmute::<Pointer, Real>(real)($($argument),*)
                }
            }
        )*

        /// Looks the functions up ahead, since a signal handler may call them and must not call the loader.
        fn find_all() {
            $($name::real();)*
        }
    };
}

watched! {
    fn open(path: Text, flags: c_int, mode: c_uint) -> c_int, if flags & WRITING_FLAGS != 0, else -1;
    fn open64(path: Text, flags: c_int, mode: c_uint) -> c_int, if flags & WRITING_FLAGS != 0, else -1;
    fn openat(at: c_int, path: Text, flags: c_int, mode: c_uint) -> c_int, if flags & WRITING_FLAGS != 0, else -1;
    fn openat64(at: c_int, path: Text, flags: c_int, mode: c_uint) -> c_int, if flags & WRITING_FLAGS != 0, else -1;
    fn fopen(path: Text, mode: Text) -> Pointer, if is_writing_mode(mode), else std::ptr::null_mut();
    fn fopen64(path: Text, mode: Text) -> Pointer, if is_writing_mode(mode), else std::ptr::null_mut();
    fn creat(path: Text, mode: c_uint) -> c_int, if true, else -1;
    fn mkdir(path: Text, mode: c_uint) -> c_int, if true, else -1;
    fn rename(from: Text, to: Text) -> c_int, if true, else -1;
    fn symlink(target: Text, path: Text) -> c_int, if true, else -1;
    fn linkat(at: c_int, target: Text, to: c_int, path: Text, flags: c_int) -> c_int, if true, else -1;
    fn unlink(path: Text) -> c_int, if true, else -1;
    fn unlinkat(at: c_int, path: Text, flags: c_int) -> c_int, if true, else -1;
}

/// Call it once the shim is set up. A static executable has none of these stand-ins, so it is taken to
/// change files.
pub fn watch() {
    if !modules::is_in_executable() {
        find_all();
    }
    if modules::is_in_executable() || HAS_CHANGED.load(Relaxed) {
        note_change();
    }
}
