//! `malloc` and its relatives under `--guard`.

use std::num::NonZeroU64;
use std::ptr::{NonNull, null_mut};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;

use super::block::{Block, MAX_SIZE, State, room_for};
use super::report::{address, send_with_stack};
use super::{history, layouts, protect, quarantine, shared, sweep, table};
use crate::heap::{self, Heap, USUAL_ALIGNMENT};
use crate::next::{Allocator, Next, Pointer};
use crate::patch::{self, Call, Shape};
use crate::recorder::wire::guard::{GuardReport, ZONE_BYTES};

static REAL: OnceLock<Allocator> = OnceLock::new();
static REAL_USABLE_SIZE: OnceLock<Option<unsafe extern "C" fn(Pointer) -> usize>> = OnceLock::new();

pub fn install(next: &mut Next) {
    REAL_USABLE_SIZE.get_or_init(|| next.usable_size);
    REAL.get_or_init(|| heap::stand_in::<Guarded>(next));
    patch::divert(serve_other_entry);
}

/// Reports a block from `malloc` that is given to another C allocator. A free is not passed on, as it would crash that.
fn catch_misdirected(call: Call) -> Option<usize> {
    let block = Block::live_at(call.block).filter(|_| call.needs_own_block())?;
    shared::unmuted(|| {
        block.report_deferred();
        tell(GuardReport::Misdirected { pointer: address(block.pointer) });
    });
    (call.shape() == Shape::Free).then_some(0)
}

/// # Safety
/// The call must be one to a C allocator, and must not have been made yet.
unsafe fn serve_other_entry(call: Call) -> Option<usize> {
    if !call.is_to_provider() {
        return catch_misdirected(call);
    }
    // SAFETY: the guarded block has `size` bytes, and `calloc` gives a block of that library with as many.
    // It is zeroed, since a call that zeroes the new part of a block starts at the end of the old one's room.
    unsafe {
        shared::serve::<Guarded>(call, |size| {
            let copy = NonNull::new((REAL.get()?.calloc)(1, size))?;
            copy.cast::<u8>().as_ptr().copy_from_nonoverlapping(call.block as *const u8, size);
            Some(copy.as_ptr() as usize)
        })
    }
}

struct Guarded;

/// The least alignment that a block's contents can need. With it, a protected block ends closest to its page.
fn least_alignment(size: usize, asked: usize, of_rust: Option<NonZeroU64>) -> usize {
    let natural = 1 << (size | USUAL_ALIGNMENT).trailing_zeros();
    of_rust.map_or(if asked > USUAL_ALIGNMENT { asked } else { natural }, |align| align.get() as usize)
}

#[inline(always)]
fn take_from_libc(block: Block, alignment: usize, is_zeroed: bool) -> Option<Block> {
    let room = if block.has_room { room_for(block.size) } else { block.size };
    let (real, bytes) = (REAL.get()?, block.front.checked_add(room + ZONE_BYTES)?);
    // SAFETY: these calls take any size. A block that they return has room for `front`, the size and a zone.
    unsafe {
        let start = match is_zeroed {
            _ if alignment > USUAL_ALIGNMENT => (real.memalign)(alignment, bytes),
            true => (real.calloc)(1, bytes),
            false => (real.malloc)(bytes),
        };
        let block = (!start.is_null()).then(|| Block { pointer: start as usize + block.front, ..block })?;
        block.write_zones();
        Some(block)
    }
}

#[inline(never)]
fn new_block(size: usize, alignment: usize, is_zeroed: bool, has_room: bool) -> Option<Block> {
    sweep::if_due();
    let align = layouts::take_asked(size);
    let front = alignment.checked_next_power_of_two()?.max(ZONE_BYTES);
    let wanted = Block { pointer: 0, size, front, state: State::Live, align, is_protected: false, has_room };
    if size > MAX_SIZE {
        // SAFETY: no machine has that much, so this only sets `errno`.
        unsafe { (REAL.get()?.malloc)(usize::MAX) };
        return None;
    }
    let side = protect::is_asked_for().then(protect::wanted).flatten();
    let protected =
        side.and_then(|side| protect::place(wanted, least_alignment(size, alignment, align), side));
    let block = protected.or_else(|| take_from_libc(wanted, alignment, is_zeroed))?;
    block.list()?;
    if !history::is_deferred() {
        tell(block.as_made());
    }
    Some(block)
}

/// It is not inlined, which keeps the unwinder's code out of the usual path.
#[inline(never)]
fn tell(report: GuardReport) {
    send_with_stack(report);
}

fn quarantine_bytes(block: Block) -> usize {
    let least = if block.is_protected { protect::QUARANTINE_BYTES } else { 0 };
    (block.front + block.size + ZONE_BYTES).max(least)
}

/// Takes a block that is no longer live off the list, and gives its memory back.
#[inline(always)]
fn release(pointer: usize) -> Option<Block> {
    let block = Block::from_word(pointer, table::find(pointer)?.swap(0, SeqCst))?;
    // A damaged block is never released: libc's records may be hit, and the collector knows it by its
    // address.
    // SAFETY: only this thread can release the block now, and it does not while a sweep is reading it.
    unsafe {
        match block.check() || sweep::is_reading(pointer) {
            true => {}
            false if block.is_protected => protect::release(block),
            false => (REAL.get()?.free)((pointer - block.front) as Pointer),
        }
    }
    Some(block)
}

/// Frees a live block, and refuses any other pointer.
#[inline(never)]
fn free_block(pointer: usize) {
    let record = history::is_deferred().then(history::new_record);
    // This block and the next to leave the quarantine are seldom cached. They load during the stack walk.
    Block::prefetch(pointer);
    Block::prefetch(quarantine::soon_to_leave());
    if let Some(record) = record {
        record.keep_stack();
    }
    let layout = layouts::take_returned(pointer);
    let claimed =
        Block::live_at(pointer).and_then(|live| live.replace_with(Block { state: State::Freeing, ..live }));
    let Some(block) = claimed else {
        Block::at(pointer).into_iter().for_each(Block::report_deferred);
        return tell(GuardReport::Refused { pointer: address(pointer) });
    };
    record.inspect(|record| record.set_block(pointer));
    if record.is_none() || layout != block.layout() {
        block.report_deferred();
        tell(GuardReport::Freed { pointer: address(pointer), layout, has_zones: true });
    }
    if quarantine_bytes(block) > quarantine::MAX_BLOCK_BYTES {
        release(pointer);
        return;
    }
    // SAFETY: the program has freed the block, and this thread has claimed it, so no other releases it.
    unsafe {
        block.check();
        block.fill();
        if block.is_protected {
            protect::seal(block);
        }
    }
    Block { state: State::Freed, ..block }.list();
    quarantine::add(pointer, quarantine_bytes(block), |oldest| release(oldest).map_or(0, quarantine_bytes));
}

/// Returns `None`, and changes nothing, if the block has to move.
#[inline(never)]
fn resize_in_place(pointer: usize, size: usize) -> Option<()> {
    let old = Block::live_at(pointer).filter(|it| it.has_room && !it.is_protected && size <= MAX_SIZE)?;
    (size != old.size && room_for(size) == room_for(old.size)).then_some(())?;
    (!protect::is_asked_for() || protect::wanted().is_none()).then_some(())?;
    // The block is off the list meanwhile, or a sweep could take the bytes in its old zone for damage.
    table::find(pointer)?.swap(0, SeqCst);
    // SAFETY: the program is resizing the block, so nothing else releases it.
    if sweep::is_reading(pointer) || unsafe { old.check() } {
        return old.list().and(None);
    }
    let layout = layouts::take_returned(pointer);
    if !history::is_deferred() || layout != old.layout() {
        old.report_deferred();
        tell(GuardReport::Freed { pointer: address(pointer), layout, has_zones: true });
    }
    let new = Block { size, align: layouts::take_asked(size), ..old };
    // SAFETY: the block's memory has room for this size and a zone.
    unsafe { new.write_zones() };
    if !history::is_deferred() {
        tell(new.as_made());
    }
    new.list()
}

impl Heap for Guarded {
    #[inline(always)]
    fn allocate(size: usize, alignment: usize, is_zeroed: bool) -> Pointer {
        new_block(size, alignment, is_zeroed, false).map_or(null_mut(), |block| block.pointer as Pointer)
    }

    /// The block moves wherever that is cheap enough, so that a write through the old pointer is caught.
    unsafe fn resize(old: Pointer, size: usize) -> Pointer {
        if let Some(real) = REAL.get().filter(|_| shared::is_unguarded(old)) {
            // SAFETY: the program has this block from the real allocator, by another of its entry points.
            return unsafe { (real.realloc)(old, size) };
        }
        if resize_in_place(old as usize, size).is_some() {
            return old;
        }
        let Some(new) = new_block(size, USUAL_ALIGNMENT, false, true) else { return null_mut() };
        let kept = Block::live_at(old as usize).map_or(0, |old| old.size.min(size));
        // SAFETY: both blocks are live, and have that many bytes.
        unsafe { std::ptr::copy_nonoverlapping(old.cast::<u8>(), new.pointer as *mut u8, kept) };
        free_block(old as usize);
        new.pointer as Pointer
    }

    #[inline(always)]
    unsafe fn free(pointer: Pointer) {
        match shared::is_unguarded(pointer).then(|| REAL.get()).flatten() {
            // SAFETY: the program has this block from the real allocator, by another of its entry points.
            Some(real) => unsafe { (real.free)(pointer) },
            None => free_block(pointer as usize),
        }
    }

    unsafe fn usable_size(pointer: Pointer) -> usize {
        if let Some(&Some(real)) = REAL_USABLE_SIZE.get().filter(|_| shared::is_unguarded(pointer)) {
            // SAFETY: the program has this block from the real allocator, by another of its entry points.
            return unsafe { real(pointer) };
        }
        Block::live_at(pointer as usize).map_or(0, |block| block.size)
    }
}
