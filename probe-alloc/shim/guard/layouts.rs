//! Intercepts Rust's global allocator, the only place where a free comes with a size and an alignment.
//!
//! Where that allocator passes the call on to `malloc`, the layout waits here until the call arrives.
//! Any other block is reported from here, and has no zones.

use std::cell::Cell;
use std::num::NonZeroU64;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::block::Block;
use super::report::{address, send_with_stack};
use crate::patch::{Patch, Shape};
use crate::recorder::wire::guard::{GuardReport, Layout, Layouts};
use crate::tls;

static IS_DEFAULT: AtomicBool = AtomicBool::new(false);

/// The layouts of this thread's current call to Rust's allocator. Zeros mean that there is none.
#[repr(C)]
struct Waiting {
    /// The size and alignment of a block that is being allocated.
    asked: Cell<[usize; 2]>,
    /// The address, size and alignment of a block that is being freed.
    returned: Cell<[usize; 3]>,
}

tls::zeroed_thread_local!(fn waiting() -> Waiting, "alloc_flame_layouts");

pub fn set_kind(layouts: Layouts) {
    IS_DEFAULT.store(layouts == Layouts::OfDefault, Relaxed);
}

fn layout([size, align]: [usize; 2]) -> Option<Layout> {
    Some(Layout { size: size as u64, align: NonZeroU64::new(align as u64)? })
}

/// The alignment that Rust has asked for, if this call to `malloc` is for that very block.
#[inline(always)]
pub fn take_asked(size: usize) -> Option<NonZeroU64> {
    (waiting().asked.get()[0] == size).then_some(())?;
    Some(layout(waiting().asked.take())?.align)
}

#[inline(always)]
pub fn take_returned(pointer: usize) -> Option<Layout> {
    (waiting().returned.get()[0] == pointer).then_some(())?;
    let [_, size, align] = waiting().returned.take();
    layout([size, align])
}

#[inline(never)]
fn report_made(pointer: usize, [size, align]: [usize; 2]) {
    let (pointer, size, align) = (address(pointer), size as u64, NonZeroU64::new(align as u64));
    send_with_stack(GuardReport::Made { pointer, size, align, has_zones: false });
}

#[inline(never)]
fn report_freed(pointer: usize, returned: [usize; 2]) {
    send_with_stack(GuardReport::Freed {
        pointer: address(pointer),
        layout: layout(returned),
        has_zones: false,
    });
}

/// Stands in front of `__rust_alloc` and its relatives.
///
/// # Safety
/// The arguments must be valid for the function that `patch` stands for.
pub unsafe extern "C" fn handle(a: usize, b: usize, c: usize, d: usize, e: usize, patch: &Patch) -> usize {
    // The default allocator makes exactly one call to libc, which takes the waiting layout. Unless this call
    // interrupts another, nothing is left to do afterwards, so it can be a tail call that leaves no frame.
    let Waiting { asked, returned } = waiting();
    let is_usual = IS_DEFAULT.load(Relaxed) && asked.get()[0] | returned.get()[0] == 0;
    match patch.entry.shape {
        Shape::Free if is_usual && a != 0 => returned.set([a, b, c]),
        Shape::Alloc(_) if is_usual => asked.set([a, b]),
        // SAFETY: the arguments are valid for the patched function.
        _ => return unsafe { handle_any(a, b, c, d, e, patch) },
    }
    // SAFETY: the arguments are valid for the patched function, and go on to it unchanged.
    unsafe { patch.behind()(a, b, c, d, e, patch) }
}

/// # Safety
/// The arguments must be valid for the function that `patch` stands for.
#[inline(never)]
unsafe extern "C" fn handle_any(a: usize, b: usize, c: usize, d: usize, e: usize, patch: &Patch) -> usize {
    // SAFETY: the arguments are valid for the patched function, and go on to it unchanged.
    let pass_on = || unsafe { patch.behind()(a, b, c, d, e, patch) };
    if tls::thread().is_muted.get() {
        return pass_on();
    }
    let (old, asked) = match patch.entry.shape {
        Shape::Free => (Some(a), None),
        Shape::Realloc(_) => (Some(a), Some([d, c])),
        _ => (None, Some([a, b])),
    };
    let has_zones = |pointer| {
        IS_DEFAULT.load(Relaxed) || Block::live_at(pointer).is_some_and(|block| block.align.is_some())
    };
    let old_without_zones = old.filter(|&old| !has_zones(old)).inspect(|&old| report_freed(old, [b, c]));
    let returned = old.filter(|_| old_without_zones.is_none()).map(|old| [old, b, c]);

    let outer_asked = waiting().asked.replace(asked.unwrap_or_default());
    let outer_returned = waiting().returned.replace(returned.unwrap_or_default());
    let result = pass_on();
    waiting().asked.set(outer_asked);
    // An allocator that keeps a block may hand it out again with any layout.
    let [kept, ..] = waiting().returned.replace(outer_returned);
    if kept != 0 && (asked.is_none() || result != 0) {
        Block::live_at(kept).map(|block| block.replace_with(Block { align: None, ..block }));
    }

    match (asked, old_without_zones) {
        (Some(asked), _) if result != 0 && !has_zones(result) => report_made(result, asked),
        (Some(_), Some(old)) if result == 0 => report_made(old, [b, c]),
        _ => {}
    }
    result
}
