//! Watches an allocator that is part of the executable, which preloading cannot replace.
//!
//! Its functions are found in the symbol table, and each gets a jump in place of its first instructions:
//!
//! ```text
//!   function: jmp slot      slot: (sixth argument = &Patch)      real: its first instructions
//!             ...  <──┐           jmp calls::handle ───calls──>        jmp ─┐
//!                     └─────────────────────────────────────────────────────┘
//! ```
//!
//! There are two levels. Rust's `__rust_alloc` and its relatives lead to any global allocator, but the
//! compiler may have inlined them. A C allocator's functions are always called. A call is recorded at the
//! first level that it passes. The collector is told what is watched, and judges whether any call can be
//! missed.

mod calls;
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
mod code;
#[cfg(target_arch = "x86_64")]
mod decode;
mod functions;
mod sizes;
mod slots;
mod symbols;

use std::mem::transmute_copy;

use crate::next::Next;
use crate::recorder::os::elf::Elf;
use crate::recorder::os::modules;
use crate::recorder::wire::description::Watch;
use crate::recorder::wire::guard::Layouts;
use calls::Level;
use functions::AllocatorFunctions;
use slots::Slots;

pub use calls::{Handler, Patch, Shape, report_watch};
pub use slots::step_aside;

/// What came of [`install`].
#[derive(Clone, Copy, Default)]
pub struct Watched {
    pub facts: [Option<Watch>; 2],
    /// The executable has a `malloc` of its own, and that is watched.
    pub has_malloc: bool,
    /// Which calls the mode's handler in front of Rust's allocator sees.
    pub layouts: Layouts,
}

/// Patches the allocators that it finds. Call it once, before the program has threads. `in_front` is a mode's
/// handler that is to see each call to Rust's allocator first.
pub fn install(next: &mut Next, in_front: Option<Handler>) -> Watched {
    let Some(executable) = modules::executable() else { return Watched::default() };
    let mut found = AllocatorFunctions::default();
    symbols::for_each_function(executable, |symbol| found.consider(symbol));
    if found.global_allocator().is_none() && found.c_allocator().next().is_none() && !found.has_musl {
        let layouts = in_front.and_then(|handler| {
            let mut slots = Slots::near(executable)?;
            put_in_front(&mut slots, &found, handler)?;
            slots.commit().map(|()| Layouts::OfDefault)
        });
        return Watched { layouts: layouts.unwrap_or_default(), ..Watched::default() };
    }
    let failed = Watched { facts: [Some(Watch::Failed), None], ..Watched::default() };
    patch(executable, &found, next, in_front).unwrap_or(failed)
}

fn put_in_front(slots: &mut Slots, found: &AllocatorFunctions, handler: Handler) -> Option<()> {
    let mut functions = found.whole_rust_allocator()?;
    functions.clone().all(|function| slots.fits(function)).then_some(())?;
    functions.try_for_each(|function| slots.put_in_front(function, handler))
}

fn patch(
    executable: Elf,
    found: &AllocatorFunctions,
    next: &mut Next,
    in_front: Option<Handler>,
) -> Option<Watched> {
    let mut slots = Slots::near(executable)?;
    let mut watched = Watched::default();
    for function in found.c_allocator() {
        slots.prepare(function, Level::C)?;
        watched.facts[0] = Some(Watch::CAllocator);
        watched.has_malloc |= function.is_malloc;
    }
    if let Some((mut functions, level)) = found.global_allocator()
        && functions.clone().all(|function| slots.fits(function))
    {
        functions.try_for_each(|function| slots.prepare(function, level))?;
        watched.facts[1] = Some(if level == Level::Rust { Watch::RustCalls } else { Watch::RustSizes });
    }
    if in_front.and_then(|handler| put_in_front(&mut slots, found, handler)).is_some() {
        watched.layouts =
            if found.global_allocator().is_some() { Layouts::OfCustom } else { Layouts::OfDefault };
    }
    // Under a mode, libc's slots lead to the mode's allocator, which sends reports and so must not be muted.
    let may_be_c = in_front.is_none() && (found.has_musl || found.c_allocator().next().is_some());
    let level = if may_be_c { Level::LibcOrC } else { Level::Libc };
    let libc = libc_slots(&mut slots, next, level)?;
    slots.commit()?;
    // SAFETY: each slot takes the arguments of the function that it leads to, and can now be run.
    unsafe {
        next.allocator.malloc = transmute_copy(&libc[0]);
        next.allocator.calloc = transmute_copy(&libc[1]);
        next.allocator.realloc = transmute_copy(&libc[2]);
        next.allocator.free = transmute_copy(&libc[3]);
        next.allocator.memalign = transmute_copy(&libc[4]);
        next.aligned_alloc = transmute_copy(&libc[5]);
        next.posix_memalign = transmute_copy(&libc[6]);
    }
    Some(watched)
}

/// libc's functions are passed through slots too, to see what a global allocator asks of them. In a
/// static executable they may also be the C allocator's, which must not be counted a second time.
fn libc_slots(slots: &mut Slots, next: &Next, level: Level) -> Option<[usize; 7]> {
    Some([
        slots.before(next.allocator.malloc as usize, Shape::Alloc(0), level)?,
        slots.before(next.allocator.calloc as usize, Shape::AllocArray, level)?,
        slots.before(next.allocator.realloc as usize, Shape::Realloc(1), level)?,
        slots.before(next.allocator.free as usize, Shape::Free, level)?,
        slots.before(next.allocator.memalign as usize, Shape::Alloc(1), level)?,
        slots.before(next.aligned_alloc as usize, Shape::Alloc(1), level)?,
        slots.before(next.posix_memalign as usize, Shape::PosixMemalign, level)?,
    ])
}
