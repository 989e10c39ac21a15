//! Goes through the files that the collector has described, and has their allocators' patches prepared.

use std::sync::atomic::Ordering::Relaxed;

use crate::gate;
use crate::patch::running::{self, Candidate};
use crate::recorder::mappings::calls::Function;
use crate::recorder::os::elf::Elf;
use crate::recorder::os::modules;
use crate::recorder::wire::attach::{Reply, Request, Role};
use crate::recorder::wire::description::Watch;
use crate::thread_blocks::LOCALS_BYTES;

/// Returns `None` if the C library cannot be watched. A failure in another file is only reported.
///
/// # Safety
/// The requests must describe files that are loaded in this process.
pub unsafe fn prepare(mut requests: &[u8], reply: &mut dyn FnMut(Reply)) -> Option<()> {
    const PT_TLS: u32 = 7;
    let locals = Elf::own()?.segments().find(|segment| segment.kind == PT_TLS)?.range();
    (locals.end - locals.start <= LOCALS_BYTES as u64).then_some(())?;

    let mut request = Request::take(&mut requests);
    while let Some(Request::File { header, role }) = request {
        // SAFETY: a loaded file starts at this address.
        let mut candidate = Candidate::new(unsafe { Elf::at(header) }?, role);
        request = Request::take(&mut requests);
        while let Some(Request::Function { address, size, is_internal, name }) = request {
            if role == Role::System {
                // SAFETY: this is the C library's or the loader's function of that name.
                unsafe { note_function(name, address as usize) };
            }
            candidate.consider(name, address as usize, size as usize, is_internal);
            request = Request::take(&mut requests);
        }
        if running::prepare(candidate, reply).is_none() {
            (role != Role::System).then_some(())?;
            reply(Reply::Watches { header, fact: Watch::Failed });
        }
    }
    Some(())
}

/// Keeps the address of a function that the recorder calls, and that not every C library has.
///
/// # Safety
/// `address` must be that of the C library's or the loader's function with this name.
unsafe fn note_function(name: &[u8], address: usize) {
    // SAFETY: each of these is given the function that it asks for, in a file that is never unloaded.
    unsafe {
        match name {
            b"pthread_getcpuclockid" => gate::CLOCK_OF_THREAD.store(address, Relaxed),
            b"_dl_find_object" => modules::set_find_object(address as _),
            _ => {
                let is_named = |function: &Function| function.name().to_bytes() == name;
                Function::ALL.into_iter().filter(is_named).for_each(|function| function.set_real(address));
            }
        }
    }
}
