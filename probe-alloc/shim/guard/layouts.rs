//! What Rust's global allocator is told: the only place where a free comes with a size and an alignment.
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

/// All zeros is none.
#[repr(C)]
struct Waiting {
    asked: Cell<[usize; 2]>,
    /// With the block first.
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

/// Stands in front of `__rust_alloc` and its twins.
///
/// # Safety
/// The arguments suit the patched function.
pub unsafe extern "C" fn handle(a: usize, b: usize, c: usize, d: usize, e: usize, patch: &Patch) -> usize {
    // The default allocator makes the one call that takes the layout. So nothing is left to do after it,
    // unless this interrupts another call, and no frame stays on the stack.
    let Waiting { asked, returned } = waiting();
    let is_usual = IS_DEFAULT.load(Relaxed) && asked.get()[0] | returned.get()[0] == 0;
    match patch.shape {
        Shape::Free if is_usual && a != 0 => returned.set([a, b, c]),
        Shape::Alloc(_) if is_usual => asked.set([a, b]),
        // SAFETY: the caller's promise.
        _ => return unsafe { handle_any(a, b, c, d, e, patch) },
    }
    // SAFETY: likewise.
    unsafe { patch.behind()(a, b, c, d, e, patch) }
}

#[inline(never)]
unsafe extern "C" fn handle_any(a: usize, b: usize, c: usize, d: usize, e: usize, patch: &Patch) -> usize {
    // SAFETY: the caller's promise.
    let pass_on = || unsafe { patch.behind()(a, b, c, d, e, patch) };
    if tls::thread().is_muted.get() {
        return pass_on();
    }
    let (old, asked) = match patch.shape {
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
