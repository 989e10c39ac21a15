//! Lets a tracer of the probes see the memory that the program maps, where no shim reports it.
//!
//! The file's imports of `mmap` and its relatives are pointed at the recorder's stand-ins, which only pass a
//! call on while no tracer is attached. That cannot wait until one attaches, because a running loop may keep
//! an import's address in a register.

use std::sync::atomic::Ordering::Relaxed;

use super::calls::{self, Function};
use crate::recorder::abi::Host;
use crate::recorder::os::elf::Elf;
use crate::recorder::os::{imports, sys};
use crate::recorder::process::WATCHES_MAPPINGS;

fn stand_in<H: Host>(function: Function) -> usize {
    let address = match function {
        Function::Mmap => calls::mmap::<H> as *const (),
        Function::Munmap => calls::munmap::<H> as *const (),
        Function::Mremap => calls::mremap::<H> as *const (),
        Function::Mprotect => calls::mprotect::<H> as *const (),
        Function::Madvise => calls::madvise::<H> as *const (),
        Function::Brk => calls::brk::<H> as *const (),
        Function::Sbrk => calls::sbrk::<H> as *const (),
    };
    address as usize
}

/// Call it once, before `main`. It does nothing in a static executable, which has no imports.
pub fn redirect_imports<H: Host>() -> Option<()> {
    let find = |name| Some(sys::global_symbol(name) as usize).filter(|&address| address != 0);
    let file = Elf::own()?;
    for function in Function::ALL {
        // An address within this file is a stub that leads through its imports, or a sanitizer's function.
        let real = find(function.name()).filter(|&real| file.segment_at(real as u64).is_none())?;
        // SAFETY: this is the function that the program calls by that name, in a library that it started with.
        unsafe { function.set_real(real) };
    }
    let other_name = find(c"mmap64").map(|address| (address, Function::Mmap));
    let reals = Function::ALL.map(|function| (function.real(), function));
    let mut is_found = false;
    let outcome = imports::redirect(file, |old| {
        let &(_, function) = reals.iter().chain(&other_name).find(|&&(real, _)| real == old)?;
        // std always imports this one.
        is_found |= function == Function::Munmap;
        Some(stand_in::<H>(function))
    });
    WATCHES_MAPPINGS.store(is_found, Relaxed);
    outcome
}
