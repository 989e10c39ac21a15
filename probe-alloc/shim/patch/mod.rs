//! Watches an allocator that preloading cannot replace: one in the executable, or in one of its [`libraries`].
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
mod debug_file;
#[cfg(target_arch = "x86_64")]
mod decode;
mod file;
mod functions;
mod general;
pub mod libraries;
mod loader;
mod names;
mod older;
#[cfg(target_arch = "x86_64")]
pub mod running;
mod sections;
mod sizes;
mod slots;
mod symbols;
#[cfg(target_arch = "x86_64")]
mod throwing;

use std::mem::transmute_copy;

use crate::next::Next;
use crate::recorder::os::modules;
use crate::recorder::wire::description::Watch;
use crate::recorder::wire::guard::Layouts;
use calls::Level;
use file::Loaded;
use functions::AllocatorFunctions;
use slots::Slots;

pub use calls::{Handler, Patch};
pub use general::{Call, divert};
pub use loader::executables_thread_locals;
pub use names::Shape;
pub use slots::step_aside;

/// What came of [`install`].
#[derive(Clone, Copy, Default)]
pub struct Watched {
    facts: [Option<Watch>; 2],
    /// The executable has a `malloc` of its own, and that is watched.
    pub has_malloc: bool,
    /// Which calls the mode's handler in front of Rust's allocator sees.
    pub layouts: Layouts,
}

impl Watched {
    /// Tells the collector, once the shim is connected.
    pub fn report(self) {
        for fact in self.facts.into_iter().flatten() {
            executable().into_iter().for_each(|executable| executable.report(fact));
        }
    }
}

fn executable() -> Option<Loaded> {
    Some(Loaded { elf: modules::executable()?, library: None })
}

/// Patches the allocators in the executable. Call it once, before the program has threads. `in_front` is a
/// mode's handler that is to see each call to Rust's allocator first.
pub fn install(next: &mut Next, in_front: Option<Handler>) -> Watched {
    let Some(executable) = executable() else { return Watched::default() };
    let mut found = AllocatorFunctions::new();
    found.read(executable);
    let near = || Slots::near(found.describe(executable), executable.elf.header() as usize);
    if found.any_address().is_none() && !found.has_musl {
        let layouts = in_front.and_then(|handler| {
            let mut slots = near()?;
            put_in_front(&mut slots, &found, handler)?;
            slots.commit().map(|()| Layouts::OfDefault)
        });
        return Watched { layouts: layouts.unwrap_or_default(), ..Watched::default() };
    }
    let failed = Watched { facts: [Some(Watch::Failed), None], ..Watched::default() };
    near().and_then(|slots| patch(slots, &found, next, in_front)).unwrap_or(failed)
}

fn put_in_front(slots: &mut Slots, found: &AllocatorFunctions, handler: Handler) -> Option<()> {
    let mut functions = found.whole_rust_allocator()?;
    functions.clone().all(|function| slots.fits(function)).then_some(())?;
    functions.try_for_each(|function| slots.put_in_front(function, handler))
}

/// Fills the slots for a file's allocators, and says how its C allocator and its global one will be watched.
fn prepare_allocators(slots: &mut Slots, found: &AllocatorFunctions) -> Option<[Option<Watch>; 2]> {
    let mut facts = [None; 2];
    for function in found.c_allocator() {
        let is_optional = matches!(function.entry.shape, Shape::Measure | Shape::Housekeeping);
        slots.prepare(function, Level::C).or(is_optional.then_some(()))?;
        facts[0] = Some(Watch::CAllocator);
    }
    if let Some((mut functions, level)) = found.global_allocator()
        && functions.clone().all(|function| slots.fits(function))
    {
        functions.try_for_each(|function| slots.prepare(function, level))?;
        facts[1] = Some(if level == Level::Rust { Watch::RustCalls } else { Watch::RustSizes });
    }
    if found.own_operators().all(|function| slots.fits(function)) {
        found.own_operators().try_for_each(|function| slots.prepare(function, Level::Cpp))?;
    }
    Some(facts)
}

fn patch(
    mut slots: Slots,
    found: &AllocatorFunctions,
    next: &mut Next,
    in_front: Option<Handler>,
) -> Option<Watched> {
    let facts = prepare_allocators(&mut slots, found)?;
    let has_c_allocator = facts[0].is_some();
    let mut watched =
        Watched { facts, has_malloc: has_c_allocator && found.has_malloc, ..Watched::default() };
    if in_front.and_then(|handler| put_in_front(&mut slots, found, handler)).is_some() {
        watched.layouts =
            if found.global_allocator().is_some() { Layouts::OfCustom } else { Layouts::OfDefault };
    }
    // Under a mode, libc's slots lead to the mode's allocator, which sends reports and so must not be muted.
    let may_be_c = in_front.is_none() && (found.has_musl || has_c_allocator);
    pass_through_slots(slots, next, if may_be_c { Level::LibcOrC } else { Level::Libc })?;
    Some(watched)
}

/// Commits the slots, with one more for each function of `next`. Those show what a global allocator asks of
/// libc. The functions may also be a C allocator's, whose calls must not be counted a second time.
fn pass_through_slots(mut slots: Slots, next: &mut Next, level: Level) -> Option<()> {
    /// # Safety
    /// `F` must be a function pointer, and must not be called until the slots are committed.
    unsafe fn lead<F>(slots: &mut Slots, function: &mut F, shape: Shape, level: Level) -> Option<()> {
        // SAFETY: both are addresses, and the slot takes the arguments of the function that it leads to.
        unsafe { *function = transmute_copy(&slots.before(transmute_copy(function), shape, level)?) };
        Some(())
    }
    let mut new = Next { passes_through_slots: level != Level::Muted, ..*next };
    // SAFETY: these are all function pointers, and `new` is used only after the commit.
    unsafe {
        lead(&mut slots, &mut new.allocator.malloc, Shape::Alloc(0), level)?;
        lead(&mut slots, &mut new.allocator.calloc, Shape::AllocArray, level)?;
        lead(&mut slots, &mut new.allocator.realloc, Shape::Realloc(1), level)?;
        lead(&mut slots, &mut new.allocator.free, Shape::Free, level)?;
        lead(&mut slots, &mut new.allocator.memalign, Shape::Alloc(1), level)?;
        lead(&mut slots, &mut new.aligned_alloc, Shape::Alloc(1), level)?;
        lead(&mut slots, &mut new.posix_memalign, Shape::PosixMemalign, level)?;
        for by_pages in new.valloc.iter_mut().chain(&mut new.pvalloc) {
            lead(&mut slots, by_pages, Shape::Alloc(0), level)?;
        }
    }
    slots.commit()?;
    *next = new;
    Some(())
}
