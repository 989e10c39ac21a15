//! Watches the allocators in shared libraries, whether those are loaded at the start or by `dlopen`.
//!
//! Each library that may hold one is reported to the collector, with what was patched in it. The collector
//! can then tell from the file whether the library has an allocator that the shim did not find.

use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::calls::{Level, Patch};
use super::file::{Loaded, PatchedFile};
use super::functions::AllocatorFunctions;
use super::slots::{self, Slots};
use super::{executable, loader, pass_through_slots, prepare_allocators};
use crate::next::Next;
use crate::recorder::os::{modules, sys};
use crate::recorder::wire::description::{Hook, Watch, may_vanish};
use crate::recorder::wire::entry::Entry;
use crate::recorder::{builtin, process};
use crate::{pause, tls};

/// Has the shim's `malloc` use the functions that the argument makes out of its present ones.
pub type ChangeNext = fn(&dyn Fn(&mut Next) -> Option<()>) -> Option<()>;

static CHANGE_NEXT: OnceLock<ChangeNext> = OnceLock::new();
/// The library that provides `malloc`, if it has other entry points too, and whether they are watched.
static PROVIDER: OnceLock<(u64, Watch)> = OnceLock::new();
/// How many files at the start of the loader's list have been dealt with.
static EXAMINED: AtomicUsize = AtomicUsize::new(0);
/// Whether the loader tells of new libraries. It is unset until the program first calls `dlopen`.
static IS_TOLD_OF_LOADS: OnceLock<bool> = OnceLock::new();

/// Patches the library that the shim's `malloc` passes its calls on to, if the program can also reach that
/// allocator in other ways, such as `operator new`. Call it once, before a mode takes `next` over.
pub fn watch_provider(next: &mut Next, is_guarded: fn() -> bool) {
    loader::for_each_library(0, |library| {
        if !library.holds(next.allocator.malloc as usize) || !loader::may_hold_allocator(library) {
            return;
        }
        let mut found = AllocatorFunctions::new();
        found.read(library);
        if found.take_as_provider() {
            next.has_other_entries = true;
            let file = PatchedFile { is_guarded: is_guarded(), ..found.describe(library) };
            let patched = Slots::near(file, next.allocator.malloc as usize).and_then(|mut slots| {
                prepare_allocators(&mut slots, &found)?;
                pass_through_slots(slots, next, Level::Muted)
            });
            PROVIDER.get_or_init(|| {
                (library.elf.header(), patched.map_or(Watch::Failed, |()| Watch::CAllocator))
            });
        }
    });
}

/// Where another library provides `malloc`, a program can still call libc's own, as by `__libc_malloc` or from a
/// library with `RTLD_DEEPBIND`. So that is patched like any other C allocator. Call it after [`watch_provider`].
pub fn watch_bypassed_libc(next: &mut Next) -> Option<()> {
    let (address, mut libc) = (next.bypassed_libc?.malloc as usize, None);
    loader::for_each_library(0, |library| libc = libc.or(Some(library).filter(|it| it.holds(address))));
    let mut found = AllocatorFunctions::new();
    found.read(libc?);
    found.take_as_libc();
    let mut slots = Slots::near(found.describe(libc?), address)?;
    found.c_allocator().iter().try_for_each(|function| slots.prepare(function, Level::C))?;
    // The provider may pass its own calls on to libc, and those must not count twice.
    if next.has_other_entries { slots.commit() } else { pass_through_slots(slots, next, Level::Muted) }
}

/// Watches the libraries that were loaded with the program. Call it once the shim is connected.
pub fn watch_loaded(change_next: ChangeNext) {
    if !modules::is_in_executable() {
        CHANGE_NEXT.get_or_init(|| change_next);
        examine_new(true);
    }
}

/// Call it before the program loads a library.
pub fn before_load() {
    /// # Safety
    /// Only the loader may call it, in the place of its function that does nothing.
    unsafe extern "C" fn changed(_: usize, _: usize, _: usize, _: usize, _: usize, _: &Patch) -> usize {
        if examine_new(true) {
            let announce = |ticket| builtin::write(tls::thread(), Entry::Loaded { ticket });
            pause::until_resumed(announce);
        }
        0
    }
    if IS_TOLD_OF_LOADS.get().is_none() && CHANGE_NEXT.get().is_some() {
        let function = tls::thread().muted(loader::change_function);
        loader::locked(|| {
            IS_TOLD_OF_LOADS
                .get_or_init(|| function.and_then(|it| loader::call_at_changes(it, changed)).is_some());
        });
    }
}

/// Where the loader could not be patched, reports the libraries that it has added since. Their code may be
/// running, so they are left as they are. Call it around a `dlclose`, and at the exit.
pub fn report_missed() {
    if IS_TOLD_OF_LOADS.get() == Some(&false) {
        examine_new(false);
    }
}

/// Returns whether the file of a new library may soon be gone, so that the collector must open it at once.
fn examine_new(may_patch: bool) -> bool {
    let (is_muted, mut is_urgent) = (tls::thread().is_muted.replace(false), false);
    let mut examine = |library: Loaded| {
        is_urgent |= may_vanish(library.library.unwrap_or_default().to_bytes());
        if process::is_hooked_at(Hook::Malloc) && loader::may_hold_allocator(library) {
            let facts = match PROVIDER.get() {
                Some(&(header, fact)) if header == library.elf.header() => [Some(fact), None],
                _ => patch(library, may_patch).unwrap_or([Some(Watch::Failed), None]),
            };
            library.report(facts[0].unwrap_or(Watch::Library));
            facts[1].into_iter().for_each(|fact| library.report(fact));
        }
    };
    sys::keeping_errno(|| {
        loader::locked(|| {
            let before = EXAMINED.load(Relaxed);
            let count = loader::for_each_library(before, &mut examine);
            EXAMINED.store(count, Relaxed);
            if count < before {
                release_unloaded();
            }
        });
    });
    tls::thread().is_muted.set(is_muted);
    is_urgent
}

fn release_unloaded() {
    slots::release(|header| {
        let mut is_loaded = false;
        loader::for_each_library(0, |library| is_loaded |= library.elf.header() == header);
        !is_loaded
    });
}

/// Says how the library's allocators are watched, or returns `None` if it has one that stays unpatched. It is
/// not inlined, because its table of functions takes much room on the stack.
#[inline(never)]
fn patch(library: Loaded, may_patch: bool) -> Option<[Option<Watch>; 2]> {
    let mut found = AllocatorFunctions::new();
    found.read(library);
    let Some(anchor) = found.any_address() else { return Some([None; 2]) };
    may_patch.then_some(())?;
    let mut slots = Slots::near(found.describe(library), anchor)?;
    let facts = prepare_allocators(&mut slots, &found)?;
    if facts[1].is_some() || found.own_operators().next().is_some() {
        // What such an allocator asks of libc has to be seen. These slots must outlast the library.
        CHANGE_NEXT.get()?(&|next| {
            let executable = executable()?;
            let slots = Slots::near(PatchedFile::new(executable), executable.elf.header() as usize)?;
            pass_through_slots(slots, next, Level::Libc)
        })?;
    }
    slots.commit().map(|()| facts)
}
