//! Prepares the patches of a program that is already running.
//!
//! libc's `malloc` is patched like any other C allocator here. Its address may be anywhere by now, in a
//! register or in a table of callbacks, so changing the program's imports would miss some calls.
//!
//! A thread can be inside a slot at any time, so a file's slots are made once and serve every later recording.

use super::calls::{Level, Patch};
use super::code;
use super::file::{Loaded, PatchedFile};
use super::functions::{AllocatorFunctions, Function};
use super::names::{Entry, Failure, Shape};
use super::slots::{self, Slots};
use super::symbols::Symbol;
use crate::recorder::os::elf::Elf;
use crate::recorder::os::modules;
use crate::recorder::wire::attach::{Jump, Reply, Role};
use crate::recorder::wire::description::{Watch, mix};

/// A file, with the functions that matter among those that the collector has named so far.
pub struct Candidate {
    file: Loaded,
    role: Role,
    found: AllocatorFunctions,
    /// The function that the loader calls whenever it has mapped or unmapped libraries.
    loader_hook: Option<Function>,
    is_libc: bool,
    /// Tells the file from another that is later loaded at the same address.
    identity: u64,
}

impl Candidate {
    #[inline(always)]
    pub fn new(elf: Elf<'static>, role: Role) -> Self {
        let file = Loaded { elf, library: (role != Role::Executable).then_some(c"") };
        let identity = mix(elf.header(), elf.build_id().map_or(0, Into::into));
        Self { file, role, found: AllocatorFunctions::new(), loader_hook: None, is_libc: false, identity }
    }

    pub fn consider(&mut self, name: &[u8], address: usize, size: usize, is_internal: bool) {
        self.identity = mix(self.identity, address as u64);
        match (self.role, name) {
            (Role::System, b"__libc_start_main") => self.is_libc = true,
            (Role::System, b"_dl_debug_state") => {
                self.loader_hook =
                    Some(Function { address, size, entry: Entry::new(Shape::Free), is_internal })
            }
            _ => self.found.consider_named(name, Symbol { name_onwards: name, address, size, is_internal }),
        }
    }
}

/// # Safety
/// Only the loader may call it, in the place of its function that does nothing.
unsafe extern "C" fn libraries_changed(_: usize, _: usize, _: usize, _: usize, _: usize, _: &Patch) -> usize {
    modules::note_unload();
    0
}

/// Replies with the file's jumps and with what they watch. `None` if it has an allocator that cannot be patched.
pub fn prepare(mut candidate: Candidate, reply: &mut dyn FnMut(Reply)) -> Option<()> {
    if slots::patches_of(candidate.identity).next().is_none() {
        fill_slots(&mut candidate)?;
    }
    let header = candidate.file.elf.header();
    for patch in slots::patches_of(candidate.identity) {
        slots::renew(patch);
        let code = code::jump(patch.function, patch.moved - code::STUB_BYTES)?;
        reply(Reply::Jump(Jump {
            function: patch.function as u64,
            code,
            moved: patch.moved as u64,
            offsets: patch.offsets,
        }));
    }
    let facts = [
        (Level::C, Watch::CAllocator),
        (Level::Rust, Watch::RustCalls),
        (Level::RustSizes, Watch::RustSizes),
    ];
    for (level, fact) in facts.into_iter().filter(|_| candidate.role != Role::System) {
        if slots::patches_of(candidate.identity).any(|patch| patch.level == level) {
            reply(Reply::Watches { header, fact });
        }
    }
    Some(())
}

fn fill_slots(candidate: &mut Candidate) -> Option<()> {
    let Candidate { file, role, found, loader_hook, is_libc, identity } = candidate;
    found.conclude(*file);
    match role {
        Role::System if *is_libc => found.take_as_libc(),
        _ => found.take_own_malloc(*role != Role::System),
    }
    let anchor = found.c_allocator().first().or(found.global_allocator().and_then(|mut it| it.0.next()));
    let Some(anchor) = anchor.or(loader_hook.as_ref()) else { return Some(()) };
    let measure = found.c_allocator().iter().find(|function| function.entry.shape == Shape::Measure);
    let description =
        PatchedFile { identity: *identity, measure: measure.map(|it| it.address), ..found.describe(*file) };
    let mut slots = Slots::near(description, anchor.address)?;

    let throws = |function: &&Function| {
        let mut names = found.c_allocator().iter().filter(|other| other.address == function.address);
        names.any(|name| name.entry.failure == Failure::Throws)
    };
    for function in found.c_allocator().iter().filter(|it| it.entry.shape != Shape::Measure) {
        if !throws(&function) {
            slots
                .prepare(function, Level::C)
                .or((function.entry.shape == Shape::Housekeeping).then_some(()))?;
        } else if let Some(twin) =
            found.c_allocator().iter().find(|it| it.entry.is_nothrow_form_of(function.entry))
        {
            slots.prepare_throwing(function, twin.address)?;
        }
    }
    if let Some((mut functions, level)) = found.global_allocator()
        && functions.clone().all(|function| slots.fits(function))
    {
        functions.try_for_each(|function| slots.prepare(function, level))?;
    }
    if let Some(hook) = loader_hook {
        slots.put_in_front(hook, libraries_changed)?;
    }
    slots.commit()
}
