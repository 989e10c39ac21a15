//! The libraries that are loaded, and a way to hear of each new one before any of its code has run.
//!
//! The loader calls the empty function `_dl_debug_state` whenever it has mapped or unmapped libraries, so that
//! a debugger can stop there. At the program's first `dlopen`, the shim patches that function. A stand-in for
//! `dlopen` could not do the work itself: it would return only after the constructors have run, and the
//! loader would search the shim's paths and not the caller's.

use std::ffi::{CStr, c_char, c_int, c_void};

use super::calls::Handler;
use super::file::{Loaded, PatchedFile};
use super::functions::Function;
use super::names::{Entry, Shape};
use super::slots::Slots;
use crate::rebind;
use crate::recorder::os::elf::Elf;
use crate::recorder::os::sys;
use crate::recorder::wire::description::gets_memory;

/// A `struct dl_phdr_info`.
#[repr(C)]
struct Listed {
    bias: u64,
    name: *const c_char,
    program_headers: u64,
    counts: [u64; 4],
    thread_locals: u64,
}

type Visit<'a> = &'a mut dyn FnMut(&Listed) -> bool;

unsafe extern "C" {
    fn dl_iterate_phdr(
        visit: extern "C" fn(*const c_void, usize, *mut c_void) -> c_int,
        data: *mut c_void,
    ) -> c_int;
}

/// Calls `visit` for each loaded file, in the order of loading, for as long as it returns true.
fn list(mut visit: Visit) {
    extern "C" fn each(listed: *const c_void, _size: usize, visit: *mut c_void) -> c_int {
        // SAFETY: libc passes a `dl_phdr_info`, and the pointer that `list` has given it.
        c_int::from(!unsafe { (*visit.cast::<Visit>())(&*listed.cast()) })
    }
    // SAFETY: `each` has the type that libc expects, and `visit` outlives the call.
    unsafe { dl_iterate_phdr(each, (&raw mut visit).cast()) };
}

/// The address of this thread's copy of the executable's thread-locals, or 0 if there are none.
pub fn executables_thread_locals() -> u64 {
    let mut address = 0;
    list(&mut |executable| {
        address = executable.thread_locals;
        false
    });
    address
}

/// Runs `work` while no other thread can change or walk the list of libraries. The lock is the loader's own,
/// which a thread may take again, and which any `dlopen` takes anyway.
pub fn locked(mut work: impl FnMut()) {
    list(&mut |_| {
        work();
        false
    });
}

/// Visits the libraries that come after the first `skipped` files, and returns how many files there are.
/// New files are always added at the end.
pub fn for_each_library(skipped: usize, mut visit: impl FnMut(Loaded)) -> usize {
    let mut count = 0;
    list(&mut |listed| {
        count += 1;
        if count > skipped.max(1) {
            // SAFETY: the loader has given the file's program headers and name, which last until it is unloaded.
            let (elf, name) =
                unsafe { (Elf::with_table_at(listed.program_headers), CStr::from_ptr(listed.name)) };
            elf.into_iter().for_each(|elf| visit(Loaded { elf, library: Some(name) }));
        }
        true
    });
    count
}

/// Whether a library can hold an allocator, which has to get its memory from the kernel. This is told from
/// the imports in memory, so that the files of most libraries are never opened.
pub fn may_hold_allocator(library: Loaded) -> bool {
    let is_vdso = library.library.is_some_and(|name| name.to_bytes().starts_with(b"linux-"));
    !is_vdso
        && !library.holds(may_hold_allocator as *const () as usize)
        && rebind::imports_any(library.elf, gets_memory).unwrap_or(true)
}

/// The function that the loader calls at each change. Looking it up takes a lock that must not be waited
/// for inside [`locked`].
pub fn change_function() -> Option<Function> {
    let address = sys::global_symbol(c"_dl_debug_state");
    let size = rebind::locate(address).1?.size as usize;
    Some(Function { address: address as usize, size, entry: Entry::new(Shape::Free), is_internal: false })
}

/// Has the loader call `handler` in the place of `function`. Call it inside [`locked`].
pub fn call_at_changes(function: Function, handler: Handler) -> Option<()> {
    let mut loader = None;
    for_each_library(0, |library| loader = loader.or(Some(library).filter(|it| it.holds(function.address))));
    let mut slots = Slots::near(PatchedFile::new(loader?), function.address)?;
    slots.put_in_front(&function, handler)?;
    slots.commit()
}
