//! Handles the calls that [`calls::handle`] leaves out to stay fast: those with a heap, with more than five
//! arguments or with an unusual result. Under `--guard` it also handles all calls to C allocators, since the
//! guard may have to take those over.

use std::ffi::{c_int, c_void};
use std::mem::transmute;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;

use super::calls::{self, Level, Outcome, Patch};
use super::file::VisitBlocks;
use super::names::{OldSize, Owner, Shape};
use crate::heap::USUAL_ALIGNMENT;
use crate::host::{self, Shim};
use crate::recorder;
use crate::recorder::wire::description::Watch;
use crate::{gate, tls};

/// No entry point has more arguments.
type Arguments = [usize; 7];
type Real = unsafe extern "C" fn(usize, usize, usize, usize, usize, usize, usize) -> usize;

/// A call to an entry point of a C allocator.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    patch: &'a Patch,
    arguments: Arguments,
    /// The block that the call frees, resizes or measures, or 0.
    pub block: usize,
    /// The size that it asks for.
    pub size: usize,
}

/// A mode's function that may serve a call in the place of the allocator, and then returns the result. It is
/// given only the program's calls, and none that the allocator makes to itself.
pub type Diversion = unsafe fn(Call) -> Option<usize>;

static DIVERSION: OnceLock<Diversion> = OnceLock::new();

pub fn is_diverted() -> bool {
    DIVERSION.get().is_some()
}

/// Offers `diversion` each call to the library that provides `malloc`, and to the C allocators that are patched later.
pub fn divert(diversion: Diversion) {
    DIVERSION.get_or_init(|| diversion);
}

impl<'a> Call<'a> {
    /// # Safety
    /// The arguments must be valid for the patched function.
    unsafe fn new(patch: &'a Patch, arguments: Arguments) -> Self {
        let call = Self { patch, arguments, block: 0, size: 0 };
        let [first, second, third] = [0, 1, 2].map(|index| call.argument(index));
        let (block, size) = match call.shape() {
            Shape::New => (0, first),
            Shape::ReallocArray(count) => {
                (first, call.argument(count).saturating_mul(call.argument(count + 1)))
            }
            Shape::ReallocOrFree | Shape::Expand | Shape::ExpandUpTo => (first, second),
            // SAFETY: this function's first argument is null or points to a block's pointer.
            Shape::ReallocStored => (unsafe { stored_at(first) }, second.saturating_mul(third)),
            Shape::Measure => (first, 0),
            shape => shape.request([first, second, third, call.argument(3), call.argument(4)]),
        };
        Self { block, size, ..call }
    }

    pub fn is_to_provider(self) -> bool {
        self.patch.file.is_guarded
    }

    /// Whether the function frees or resizes a block, which must be one of this very allocator.
    pub fn needs_own_block(self) -> bool {
        let entry = self.patch.entry;
        entry.owner == Owner::Allocator && entry.old_size != OldSize::Unknown && entry.shape != Shape::Measure
    }

    pub fn shape(self) -> Shape {
        self.patch.entry.shape
    }

    fn position(self, index: u8) -> usize {
        usize::from(index) + usize::from(self.patch.entry.has_heap)
    }

    fn argument(self, index: u8) -> usize {
        self.arguments.get(self.position(index)).copied().unwrap_or(0)
    }

    /// # Safety
    /// The call must not have been made yet.
    unsafe fn make(self) -> usize {
        let [a, b, c, d, e, f, g] = self.arguments;
        // SAFETY: `new` was given valid arguments. A function that has fewer ignores the rest.
        unsafe { transmute::<calls::Real, Real>(self.patch.real)(a, b, c, d, e, f, g) }
    }

    /// Makes a reallocation with `copy` in the place of its block. Returns its result, and whether the copy
    /// is gone.
    ///
    /// # Safety
    /// The call must not have been made yet, and `copy` must be a live block of its allocator.
    pub unsafe fn make_with(mut self, copy: usize) -> (usize, bool) {
        let (first, position) = (self.argument(0) as *mut usize, self.position(0));
        let is_stored = self.shape() == Shape::ReallocStored;
        // SAFETY: the call takes any live block. `first` is written only if `new` has read a block from it.
        unsafe {
            if is_stored {
                first.write(copy)
            } else {
                self.arguments[position] = copy
            }
            let result = self.make();
            let has_failed = self.size != 0 && self.outcome(result).0 == 0;
            if is_stored && has_failed {
                first.write(self.block);
            }
            (result, !has_failed || self.shape() == Shape::ReallocOrFree)
        }
    }

    /// Returns the block that the call allocated, or 0, and its size.
    ///
    /// # Safety
    /// The call has just returned `result`.
    unsafe fn outcome(self, result: usize) -> Outcome {
        let (first, has_succeeded) = (self.argument(0), result as c_int == 0);
        // SAFETY: each of these functions has returned or stored a block of the kind that is read here.
        unsafe {
            match self.shape() {
                Shape::AllocText(width) => text(result, width),
                Shape::StoreText(width) if has_succeeded => text(stored_at(first), width),
                Shape::AllocPath if self.argument(1) == 0 => text(result, 1),
                Shape::ReallocStored if has_succeeded => (stored_at(first), self.size),
                Shape::ExpandUpTo if result >= self.size => {
                    (self.block, result.min(self.size.saturating_add(self.argument(2))))
                }
                Shape::StoreText(_) | Shape::AllocPath | Shape::ReallocStored | Shape::ExpandUpTo => (0, 0),
                Shape::FreeHeap | Shape::Measure | Shape::Housekeeping => (0, 0),
                shape => shape.outcome(first, self.size, result),
            }
        }
    }

    /// Whether the allocator may answer with a pointer into the middle of a larger block.
    fn is_overaligned(self) -> bool {
        let after_size = match self.shape() {
            Shape::Alloc(size) | Shape::Realloc(size) => size + 1,
            Shape::ReallocArray(count) => count + 2,
            _ => 2,
        };
        self.patch.entry.is_aligned && self.argument(after_size) > USUAL_ALIGNMENT
    }
}

/// # Safety
/// `place` must be 0, or the address of a readable word.
unsafe fn stored_at(place: usize) -> usize {
    // SAFETY: the word is readable unless its address is null.
    unsafe { (place as *const usize).as_ref() }.copied().unwrap_or(0)
}

/// A string and its size, with its terminating zero.
///
/// # Safety
/// `start` must be 0, or the address of a string whose characters have `width` bytes.
unsafe fn text(start: usize, width: u8) -> Outcome {
    let width = usize::from(width);
    // SAFETY: no character after the terminating one is read.
    let is_end =
        |at: &usize| unsafe { std::slice::from_raw_parts(*at as *const u8, width) }.iter().all(|&it| it == 0);
    let end = (start != 0).then(|| (start..).step_by(width).find(is_end)).flatten();
    end.map_or((0, 0), |end| (start, end + width - start))
}

/// Reports a free of each block of a mimalloc heap that is about to be destroyed, or that this cannot be done.
///
/// # Safety
/// `heap` must be one that `mi_heap_destroy` takes.
unsafe fn free_blocks_of(heap: usize, patch: &Patch) {
    type Visitor = extern "C" fn(usize, *const c_void, usize, usize, usize) -> bool;
    type Public = unsafe extern "C" fn(usize, bool, Visitor, usize) -> bool;
    /// The second argument asks for abandoned pages only.
    type Internal = unsafe extern "C" fn(usize, bool, bool, Visitor, usize) -> bool;
    extern "C" fn free(_heap: usize, _area: *const c_void, block: usize, _size: usize, _: usize) -> bool {
        if block != 0 {
            recorder::calls::freeing::<Shim>(host::listeners(), block, 0);
        }
        true
    }
    // SAFETY: each address is that of a function of this type, which takes any heap that can be destroyed.
    let visited = patch.file.visit_blocks.map(|function| unsafe {
        match function {
            VisitBlocks::Public(address) => transmute::<usize, Public>(address)(heap, true, free, 0),
            VisitBlocks::Internal(address) => {
                transmute::<usize, Internal>(address)(heap, false, true, free, 0)
            }
        }
    });
    if visited.is_none() || patch.file.has_overaligned_blocks.load(Relaxed) {
        patch.file.report(Watch::FreesUnseen);
    }
}

/// The slot passes its patch in a floating-point register, since the function may use all the others.
///
/// # Safety
/// `patch` must have the bits of a reference to a [`Patch`], and the arguments must be valid for its function.
#[allow(clippy::too_many_arguments, reason = "they are those of the patched function")]
pub unsafe extern "C" fn handle<const SAMPLES: bool>(
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
    f: usize,
    g: usize,
    patch: f64,
) -> usize {
    calls::unmute_when_unwound!();
    // SAFETY: the slot has passed its own patch and the program's arguments. The call is made once, by the
    // diversion or else by `make`.
    unsafe {
        let patch = &*(patch.to_bits() as *const Patch);
        let call = Call::new(patch, [a, b, c, d, e, f, g]);
        let Some(_inside) = gate::enter() else { return call.make() };
        let is_outermost = !tls::thread().is_muted.get();
        if call.shape() == Shape::FreeHeap && a != 0 && is_outermost {
            free_blocks_of(a, patch);
        } else if patch.entry.has_heap && is_outermost && call.is_overaligned() {
            patch.file.has_overaligned_blocks.store(true, Relaxed);
        }
        let is_kept = call.shape() == Shape::Measure
            || call.size == 0 && matches!(call.shape(), Shape::Expand | Shape::ExpandUpTo);
        let request = (if is_kept { 0 } else { call.block }, call.size);
        let mut has_failed = false;
        let result = calls::watch::<SAMPLES>((patch, patch.level), request, 0, |is_from_program| {
            let diversion = DIVERSION.get().filter(|_| is_from_program && patch.level == Level::C);
            let make = || diversion.and_then(|divert| divert(call)).unwrap_or_else(|| call.make());
            let (result, outcome) = match call.shape() {
                // Older versions of mimalloc take wide characters to have two bytes, so its own call decides.
                Shape::AllocText(2..) => match calls::with_inner_outcome(make) {
                    (result, inner) if inner.0 == result => (result, inner),
                    (result, _) => (result, call.outcome(result)),
                },
                _ => {
                    let result = make();
                    (result, if is_kept { (0, 0) } else { call.outcome(result) })
                }
            };
            has_failed = outcome.0 == 0 && call.size != 0;
            (result, outcome)
        });
        if has_failed && call.shape() == Shape::ReallocOrFree && call.block != 0 {
            recorder::calls::freeing::<Shim>(host::listeners(), call.block, 0);
        }
        result
    }
}
