//! The code that patched functions jump to, and the writing of those jumps.

use std::mem::transmute;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicPtr, AtomicUsize};

use super::calls::{self, Handler, Level, Patch, Real, Shape};
use super::code::{self, JUMP_BYTES, Moved, REACH, STUB_BYTES};
use super::functions::{Function, MAX_C_FUNCTIONS};
use crate::pages::{PROT_EXEC, PROT_READ, PROT_READ_WRITE, protect};
use crate::recorder::os::elf::Elf;
use crate::recorder::os::sys;
use crate::recorder::sample;

/// There is a slot for each function of a C allocator, and for those of Rust's and libc's.
const MAX_SLOTS: usize = MAX_C_FUNCTIONS + 16;

#[repr(C, align(16))]
struct Slot {
    stub: [u8; STUB_BYTES],
    moved: Moved,
}

static PATCHES: AtomicPtr<Patch> = AtomicPtr::new(null_mut());
static COMMITTED: AtomicUsize = AtomicUsize::new(0);

pub struct Slots<'a> {
    executable: Elf<'a>,
    slots: *mut Slot,
    patches: *mut Patch,
    /// The function that is to jump to each slot, or 0.
    functions: [usize; MAX_SLOTS],
    count: usize,
}

/// Has every slot stop recording, once a `LockedAllocator` does that.
pub fn step_aside() {
    for index in 0..COMMITTED.load(Relaxed) {
        // SAFETY: `commit` stored a mapping of that many patches, which is never removed.
        let patch = unsafe { &*PATCHES.load(Relaxed).add(index) };
        let handler = patch.behind.swap(patch.real as usize, Relaxed);
        let _ = patch.target.compare_exchange(handler, patch.real as usize, Relaxed, Relaxed);
    }
}

impl<'a> Slots<'a> {
    /// Takes memory just below the executable, where one short jump reaches it.
    pub fn near(executable: Elf<'a>) -> Option<Self> {
        const STEP: usize = 1 << 17;
        const ATTEMPTS: usize = 256;
        let (header, length) = (executable.header() as usize, MAX_SLOTS * size_of::<Slot>());
        let map = |attempt: usize| {
            let wanted = (header & !(STEP - 1)).checked_sub(attempt * STEP)?;
            // SAFETY: without `MAP_FIXED` the address is only a hint. A mapping that lands out of reach is
            // removed before anything has used it.
            unsafe {
                let at = sys::map_at(wanted, length, PROT_READ_WRITE, 0)?;
                if (at.as_ptr() as usize).abs_diff(header) > REACH / 2 {
                    sys::unmap(at, length);
                    return None;
                }
                Some(at.as_ptr().cast::<Slot>())
            }
        };
        let slots = (1..=ATTEMPTS).find_map(map)?;
        let patches = sys::map(MAX_SLOTS * size_of::<Patch>())?.as_ptr().cast();
        Some(Self { executable, slots, patches, functions: [0; _], count: 0 })
    }

    fn next_slot(&self) -> Option<*mut Slot> {
        (self.count < MAX_SLOTS).then(|| self.slots.wrapping_add(self.count))
    }

    /// The function's first instructions, as they must be in the next slot.
    fn moved(&self, function: &Function) -> Option<Moved> {
        let slot = self.next_slot()? as usize;
        code::jump(function.address, slot)?;
        let onwards = self.executable.bytes_from(function.address as u64)?;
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
        shape: Shape,
        level: Level,
    ) -> Option<usize> {
        let (slot, patch) = (self.next_slot()?, self.patches.wrapping_add(self.count));
        let handler: Handler =
            if sample::is_asked_for() { calls::handle::<true> } else { calls::handle::<false> };
        let [target, behind] = [handler as usize; 2].map(AtomicUsize::new);
        // SAFETY: `next_slot` has checked that both mappings have room. `real` is a function's address.
        unsafe {
            patch.write(Patch { target, behind, real: transmute::<usize, Real>(real), shape, level });
            slot.write(Slot { stub: code::stub(patch as usize), moved });
        }
        *self.functions.get_mut(self.count)? = function;
        self.count += 1;
        Some(slot as usize)
    }

    /// Has [`Self::commit`] patch the function, unless it is already listed under another name.
    pub fn prepare(&mut self, function: &Function, level: Level) -> Option<()> {
        if !self.functions.contains(&function.address) {
            let real = self.next_slot()? as usize + STUB_BYTES;
            self.add(function.address, real, self.moved(function)?, function.shape, level)?;
        }
        Some(())
    }

    /// Has `handler` see the function's calls first. They are recorded only if it was prepared before.
    pub fn put_in_front(&mut self, function: &Function, handler: Handler) -> Option<()> {
        let is_recorded = self.functions.contains(&function.address);
        self.prepare(function, Level::Rust)?;
        let index = self.functions.iter().position(|&address| address == function.address)?;
        // SAFETY: `add` has written a patch for each function in the list.
        let patch = unsafe { &*self.patches.add(index) };
        patch.target.store(handler as usize, Relaxed);
        if !is_recorded {
            patch.behind.store(patch.real as usize, Relaxed);
        }
        Some(())
    }

    /// A slot to call in place of one of libc's functions, which is left as it is.
    pub fn before(&mut self, real: usize, shape: Shape, level: Level) -> Option<usize> {
        self.add(0, real, [0; _], shape, level)
    }

    /// Writes the jumps. If that fails partway, the functions that are patched by then still work.
    pub fn commit(self) -> Option<()> {
        let length = MAX_SLOTS * size_of::<Slot>();
        // SAFETY: `commit` consumes `self`, so the slots are not written again.
        unsafe { protect(self.slots as usize..self.slots as usize + length, PROT_READ | PROT_EXEC) }?;
        code::flush(self.slots as usize, length);
        PATCHES.store(self.patches, Relaxed);
        COMMITTED.store(self.count, Relaxed);
        for (index, &function) in self.functions.iter().enumerate().filter(|(_, function)| **function != 0) {
            let jump = code::jump(function, self.slots.wrapping_add(index) as usize)?;
            // SAFETY: no thread is inside the function. The page stays executable, as this code may be on it.
            unsafe {
                protect(function..function + JUMP_BYTES, PROT_READ_WRITE | PROT_EXEC)?;
                (function as *mut [u8; JUMP_BYTES]).write_volatile(jump);
                code::flush(function, JUMP_BYTES);
                protect(function..function + JUMP_BYTES, PROT_READ | PROT_EXEC)?;
            }
        }
        Some(())
    }
}
