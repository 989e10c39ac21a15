//! The code that patched functions jump to, and the writing of those jumps.

use std::mem::{ManuallyDrop, MaybeUninit, transmute};
use std::ptr::{NonNull, null_mut};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicUsize};

use super::calls::{self, Handler, Level, Patch, Real};
use super::code::{self, JUMP_BYTES, Moved, REACH, STUB_BYTES};
use super::file::PatchedFile;
use super::functions::{Function, MAX_C_FUNCTIONS};
use super::general;
use super::names::{Entry, Shape};
use crate::pages::{PROT_EXEC, PROT_READ, PROT_READ_WRITE, protect};
use crate::recorder::os::sys;
use crate::recorder::sample;

/// There is a slot for each function of a C allocator, and for those of Rust's and libc's.
const MAX_SLOTS: usize = MAX_C_FUNCTIONS + 16;
const CODE_BYTES: usize = MAX_SLOTS * size_of::<Slot>();

#[repr(C, align(16))]
struct Slot {
    stub: [u8; STUB_BYTES],
    moved: Moved,
}

/// The patches of one file, in a mapping of their own.
#[repr(C)]
struct Table {
    /// The table that was committed before this one.
    earlier: AtomicPtr<Table>,
    file: PatchedFile,
    /// The address of the file's ELF header, which can still be compared once the file is unloaded.
    header: u64,
    slots: NonNull<Slot>,
    count: usize,
    patches: [MaybeUninit<Patch>; MAX_SLOTS],
}

/// The list changes only while the shim is set up, or under the loader's lock.
static LATEST: AtomicPtr<Table> = AtomicPtr::new(null_mut());

impl Table {
    fn patches(&self) -> impl Iterator<Item = &Patch> + Clone {
        // SAFETY: `Slots::add` has written the first `count` patches.
        self.patches.iter().take(self.count).map(|patch| unsafe { patch.assume_init_ref() })
    }
}

/// Call it only where no table can be released: before `main`, or in an attached shim.
fn tables() -> impl Iterator<Item = &'static Table> {
    // SAFETY: a link is null or points to a table, and none is being released.
    let follow = |link: &AtomicPtr<Table>| unsafe { link.load(Acquire).as_ref() };
    std::iter::successors(follow(&LATEST), move |table| follow(&table.earlier))
}

/// The patches that an attached shim has made for the file with this identity.
#[allow(dead_code, reason = "only x86-64 has an attached shim")]
pub fn patches_of(identity: u64) -> impl Iterator<Item = &'static Patch> {
    tables().filter(move |table| table.file.identity == identity).flat_map(Table::patches)
}

/// Readies a patch of an attached shim for another recording, which may be of another kind.
#[allow(dead_code, reason = "only x86-64 has an attached shim")]
pub fn renew(patch: &Patch) {
    patch.has_kept_calls.store(false, Relaxed);
    let handler = handler(patch.entry, patch.level, patch.file);
    // A patch with a handler in front keeps that.
    if patch.behind.swap(handler, Relaxed) == patch.target.load(Relaxed) {
        patch.target.store(handler, Relaxed);
    }
}

fn is_general(entry: Entry, level: Level, file: &PatchedFile) -> bool {
    !entry.is_common() || level == Level::C && (file.is_guarded || general::is_diverted())
}

fn handler(entry: Entry, level: Level, file: &PatchedFile) -> usize {
    let handler = match (is_general(entry, level, file), sample::is_asked_for()) {
        _ if level == Level::Muted => calls::handle_muted as *const (),
        (false, false) => calls::handler::<false>(entry.shape, level) as *const (),
        (false, true) => calls::handler::<true>(entry.shape, level) as *const (),
        (true, false) => general::handle::<false> as *const (),
        (true, true) => general::handle::<true> as *const (),
    };
    handler as usize
}

/// Has every slot stop recording, once a `LockedAllocator` does that. That is before `main`.
pub fn step_aside() {
    // A mode's blocks must still be kept from the other entry points of the library behind `malloc`.
    let is_needed = |table: &Table| table.file.is_guarded;
    for patch in tables().filter(|table| !is_needed(table)).flat_map(Table::patches) {
        let handler = patch.behind.swap(patch.real as usize, Relaxed);
        let _ = patch.target.compare_exchange(handler, patch.real as usize, Relaxed, Relaxed);
    }
}

/// Unmaps the slots of each library for whose header `is_unloaded` holds. Call it under the loader's lock.
pub fn release(is_unloaded: impl Fn(u64) -> bool) {
    let mut link = &LATEST;
    while let Some(at) = NonNull::new(link.load(Acquire)) {
        // SAFETY: a link points to a table. Only its library's code leads to its slots, and that is gone.
        unsafe {
            let table = at.as_ref();
            if table.file.loaded.library.is_some() && is_unloaded(table.header) {
                link.store(table.earlier.load(Acquire), Release);
                sys::unmap(table.slots.cast(), CODE_BYTES);
                sys::unmap(at.cast(), size_of::<Table>());
            } else {
                link = &table.earlier;
            }
        }
    }
}

/// Maps memory for slots where one short jump from `address` reaches it. It tries the addresses below first,
/// since the heap of `brk` grows into those above an executable.
fn map_near(address: usize) -> Option<NonNull<Slot>> {
    const SHORT_STEP: usize = 1 << 17;
    const LONG_STEP: usize = REACH / 256;
    let base = address & !(SHORT_STEP - 1);
    let distances = (1..=16).map(|steps| steps * SHORT_STEP).chain((1..192).map(|steps| steps * LONG_STEP));
    let below = distances.clone().filter_map(|distance| base.checked_sub(distance));
    below.chain(distances.map(|distance| base + distance)).find_map(|wanted| {
        // SAFETY: without `MAP_FIXED` the address is only a hint. A mapping that lands out of reach is
        // removed before anything has used it.
        unsafe {
            let at = sys::map_at(wanted, CODE_BYTES, PROT_READ_WRITE, 0)?;
            if (at.as_ptr() as usize).abs_diff(address) > REACH / 4 * 3 {
                sys::unmap(at, CODE_BYTES);
                return None;
            }
            Some(at.cast())
        }
    })
}

/// A table that is being filled.
pub struct Slots(NonNull<Table>);

impl Slots {
    /// Takes memory for the patches of `file`, whose functions lie near `address`.
    pub fn near(file: PatchedFile, address: usize) -> Option<Self> {
        let (slots, table) = (map_near(address)?, sys::map(size_of::<Table>())?.cast::<Table>());
        // SAFETY: the mapping has room for a table, and zeros are valid for its other fields.
        unsafe {
            (&raw mut (*table.as_ptr()).header).write(file.loaded.elf.header());
            (&raw mut (*table.as_ptr()).file).write(file);
            (&raw mut (*table.as_ptr()).slots).write(slots);
        }
        Some(Self(table))
    }

    fn table(&self) -> &Table {
        // SAFETY: `near` has made the table, and it is not released before it is committed.
        unsafe { self.0.as_ref() }
    }

    fn slot(&self, index: usize) -> *mut Slot {
        self.table().slots.as_ptr().wrapping_add(index)
    }

    fn next_slot(&self) -> Option<*mut Slot> {
        (self.table().count < MAX_SLOTS).then(|| self.slot(self.table().count))
    }

    fn patch_of(&self, function: usize) -> Option<&Patch> {
        self.table().patches().find(|patch| patch.function == function)
    }

    /// The function's first instructions, as they must be in the next slot.
    fn moved(&self, function: &Function) -> Option<Moved> {
        let slot = self.next_slot()? as usize;
        code::jump(function.address, slot)?;
        let elf = self.table().file.loaded.elf;
        elf.segment_at(function.address as u64).filter(|segment| segment.is_code())?;
        let onwards = elf.bytes_from(function.address as u64)?;
        code::move_start(onwards, function.size, function.address, slot + STUB_BYTES)
    }

    pub fn fits(&self, function: &Function) -> bool {
        self.moved(function).is_some()
    }

    /// Fills the next slot, and returns its address.
    fn add(
        &mut self,
        function: usize,
        real: usize,
        moved: Moved,
        entry: Entry,
        level: Level,
    ) -> Option<usize> {
        let (slot, table) = (self.next_slot()?, self.0.as_ptr());
        let is_general = is_general(entry, level, &self.table().file);
        let [target, behind] = [handler(entry, level, &self.table().file); 2].map(AtomicUsize::new);
        let start = self.table().file.loaded.elf.bytes_from(function as u64).unwrap_or_default();
        // SAFETY: `next_slot` has checked that both mappings have room. `real` is a function's address. The
        // file's description lasts as long as its patches.
        unsafe {
            let (real, file) = (transmute::<usize, Real>(real), &(*table).file);
            let patch = (&raw mut (*table).patches).cast::<Patch>().add((*table).count);
            patch.write(Patch {
                target,
                behind,
                real,
                entry,
                level,
                function,
                moved: slot as usize + STUB_BYTES,
                offsets: code::moved_offsets(start),
                file,
                has_kept_calls: false.into(),
            });
            let stub = if is_general { code::general_stub } else { code::stub };
            slot.write(Slot { stub: stub(patch as usize), moved });
            (*table).count += 1;
        }
        Some(slot as usize)
    }

    /// Has [`Self::commit`] patch the function, unless it is already listed under another name.
    pub fn prepare(&mut self, function: &Function, level: Level) -> Option<()> {
        // Only `--guard` needs to see a block measured, and only where its blocks can get to.
        let is_needless = function.entry.shape == Shape::Measure && !self.table().file.is_guarded;
        if !is_needless && self.patch_of(function.address).is_none() {
            let real = self.next_slot()? as usize + STUB_BYTES;
            self.add(function.address, real, self.moved(function)?, function.entry, level)?;
        }
        Some(())
    }

    /// Like [`Self::prepare`] for an `operator new`, whose calls go to its `nothrow` form first.
    #[cfg(target_arch = "x86_64")]
    pub fn prepare_throwing(&mut self, function: &Function, nothrow: usize) -> Option<()> {
        if self.patch_of(function.address).is_none() {
            self.add(function.address, nothrow, self.moved(function)?, Entry::new(Shape::New), Level::C)?;
            self.patch_of(function.address)?
                .target
                .store(super::throwing::handle as *const () as usize, Relaxed);
        }
        Some(())
    }

    /// Has `handler` see the calls of a function of a common shape first. They are recorded only if it was
    /// prepared before.
    pub fn put_in_front(&mut self, function: &Function, handler: Handler) -> Option<()> {
        let is_recorded = self.patch_of(function.address).is_some();
        self.prepare(function, Level::Rust)?;
        let patch = self.patch_of(function.address)?;
        patch.target.store(handler as usize, Relaxed);
        if !is_recorded {
            patch.behind.store(patch.real as usize, Relaxed);
        }
        Some(())
    }

    /// A slot to call in place of one of libc's functions. If that is patched, the slot skips the patch.
    pub fn before(&mut self, function: usize, shape: Shape, level: Level) -> Option<usize> {
        let real = self.patch_of(function).map_or(function, |patch| patch.real as usize);
        self.add(0, real, [0; _], Entry::new(shape), level)
    }

    /// Writes the jumps, either all of them or none. An attached shim leaves that to the collector.
    pub fn commit(self) -> Option<()> {
        let start = self.slot(0) as usize;
        // SAFETY: `commit` consumes `self`, so the slots are not written again.
        unsafe { protect(start..start + CODE_BYTES, PROT_READ | PROT_EXEC) }?;
        let slots = ManuallyDrop::new(self);
        code::flush(start, slots.table().count * size_of::<Slot>());
        slots.table().earlier.store(LATEST.load(Acquire), Relaxed);
        LATEST.store(slots.0.as_ptr(), Release);
        if cfg!(attached) { Some(()) } else { slots.write_jumps() }
    }

    fn write_jumps(&self) -> Option<()> {
        let table = self.table();
        let functions = table.patches().map(|patch| patch.function).enumerate().filter(|it| it.1 != 0);
        let addresses = functions.clone().map(|(_, function)| function);
        let Some((first, last)) = addresses.clone().min().zip(addresses.max()) else { return Some(()) };
        // A file can have several segments of code, with data between them.
        let in_segments = table.file.loaded.elf.segments().filter(|it| it.is_code()).map(|segment| {
            first.max(segment.address as usize)..(last + JUMP_BYTES).min(segment.range().end as usize)
        });
        let set_access = |access| {
            // SAFETY: the pages hold code, and stay readable and executable, as this code may be on them.
            in_segments.clone().filter(|it| !it.is_empty()).try_for_each(|it| unsafe { protect(it, access) })
        };
        set_access(PROT_READ_WRITE | PROT_EXEC)?;
        for (index, function) in functions {
            // `moved` has checked that the jump reaches.
            let Some(jump) = code::jump(function, self.slot(index) as usize) else { continue };
            // SAFETY: the function's start is writable now, and no thread is running it.
            unsafe { (function as *mut [u8; JUMP_BYTES]).write_volatile(jump) };
            code::flush(function, JUMP_BYTES);
        }
        let _ = set_access(PROT_READ | PROT_EXEC);
        Some(())
    }
}

impl Drop for Slots {
    fn drop(&mut self) {
        // SAFETY: both are whole mappings, and no jump leads to slots that were never committed.
        unsafe {
            sys::unmap(self.table().slots.cast(), CODE_BYTES);
            sys::unmap(self.0.cast(), size_of::<Table>());
        }
    }
}
