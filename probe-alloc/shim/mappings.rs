//! Exports the recorder's stand-ins for `mmap` and its relatives.
//!
//! An allocator maps memory while it sets itself up, and holds its locks meanwhile. So these functions never
//! set the shim up. Until that has happened they make the system call themselves, and report nothing.

use std::ffi::{c_int, c_void};
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Acquire, Release};

use crate::host::Shim;
use crate::next::{find, stand_ins};
use crate::recorder::arch::Syscall;
use crate::recorder::mappings::calls::{self, Function};
use crate::recorder::os::sys;
use crate::recorder::process::WATCHES_MAPPINGS;
use crate::{footprint, tls};

/// Looks up the real function, unless that is known. `None` if there is none.
fn real(function: Function) -> Option<usize> {
    if function.real() == 0 {
        let found: NonNull<c_void> = tls::thread().muted(|| find(function.name()))?;
        // SAFETY: this is the next function of that name, in a library that the program started with.
        unsafe { function.set_real(found.as_ptr() as usize) };
    }
    Some(function.real())
}

/// Starts to report mappings, and returns whether that is possible. Call it as the shim is set up.
pub fn watch() -> bool {
    let has_all = tls::thread().muted(|| Function::ALL.into_iter().all(|function| real(function).is_some()));
    WATCHES_MAPPINGS.store(has_all, Release);
    has_all
}

/// # Safety
/// The arguments must be valid for the system call, and `watched` must be safe to call once the real
/// functions are set.
unsafe fn either<const N: usize>(
    call: Syscall,
    arguments: [usize; N],
    watched: impl FnOnce() -> usize,
) -> usize {
    if WATCHES_MAPPINGS.load(Acquire) {
        watched()
    } else {
        // SAFETY: the arguments are valid for the system call.
        sys::as_from_libc(unsafe { sys::call(call, arguments) })
    }
}

/// # Safety
/// The arguments must be valid for `mmap`.
unsafe fn map(hint: usize, length: usize, access: c_int, flags: c_int, file: c_int, offset: i64) -> usize {
    let arguments = [hint, length, access as usize, flags as usize, file as usize, offset as usize];
    if flags as usize & sys::MAP_ANONYMOUS == 0 {
        footprint::mapping_file(length);
    }
    // SAFETY: the arguments are valid for `mmap`, and go on unchanged.
    unsafe {
        either(Syscall::MMAP, arguments, || calls::mmap::<Shim>(hint, length, access, flags, file, offset))
    }
}

stand_ins! {
    fn mmap(hint: usize, length: usize, access: c_int, flags: c_int, file: c_int, offset: i64) -> usize {
        map(hint, length, access, flags, file, offset)
    }
    fn mmap64(hint: usize, length: usize, access: c_int, flags: c_int, file: c_int, offset: i64) -> usize {
        map(hint, length, access, flags, file, offset)
    }
    fn munmap(start: usize, length: usize) -> c_int {
        footprint::giving_up(length);
        either(Syscall::MUNMAP, [start, length], || calls::munmap::<Shim>(start, length) as usize) as c_int
    }
    fn mremap(start: usize, length: usize, new_length: usize, flags: c_int, target: usize) -> usize {
        let arguments = [start, length, new_length, flags as usize, target];
        either(Syscall::MREMAP, arguments, || calls::mremap::<Shim>(start, length, new_length, flags, target))
    }
    fn mprotect(start: usize, length: usize, access: c_int) -> c_int {
        let watched = || calls::mprotect::<Shim>(start, length, access) as usize;
        either(Syscall::MPROTECT, [start, length, access as usize], watched) as c_int
    }
    fn madvise(start: usize, length: usize, advice: c_int) -> c_int {
        footprint::giving_up(length);
        let watched = || calls::madvise::<Shim>(start, length, advice) as usize;
        either(Syscall::MADVISE, [start, length, advice as usize], watched) as c_int
    }
    // libc remembers where the break is, so these two cannot go past it.
    fn sbrk(increment: isize) -> usize {
        real(Function::Sbrk).map_or(usize::MAX, |_| calls::sbrk::<Shim>(increment))
    }
    fn brk(end: usize) -> c_int {
        real(Function::Sbrk).and(real(Function::Brk)).map_or(-1, |_| calls::brk::<Shim>(end))
    }
}
