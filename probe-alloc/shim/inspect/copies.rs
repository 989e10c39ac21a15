//! Traces copies. Rust calls libc's `memcpy` through the executable's imports, which are pointed here.
//!
//! A call that fills the thread's newest block exactly makes that block a copy of the call's source. The
//! collector knows which block the source lies in and how long that lives. The shim says whether the bytes change.

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use super::block::{Block, Libc};
use super::pauses::send;
use super::pins;
use super::slots::{self, Tail};
use crate::recorder::arch::Syscall;
use crate::recorder::os::{imports, modules, sys};
use crate::recorder::wire::inspect::Inspection;
use crate::recorder::wire::written::Written;
use crate::tls::zeroed_thread_local;

type Memcpy = unsafe extern "C" fn(*mut u8, *const u8, usize) -> *mut u8;

static MEMCPY: AtomicUsize = AtomicUsize::new(0);
/// The start and end of each part of the executable that never changes.
static CONSTANTS: [[AtomicU64; 2]; 8] = [const { [const { AtomicU64::new(0) }; 2] }; 8];

/// The addresses are stored with their bits inverted, so that a scan takes none for a pointer.
struct Newest {
    pointer: Cell<usize>,
    size: Cell<usize>,
    tail: Cell<usize>,
    stack_top: Cell<usize>,
}

zeroed_thread_local!(fn newest() -> Newest, "alloc_flame_newest_block");

/// Call it once, before `main`. Without read-only imports, no copy is traced.
pub fn trace() -> Option<()> {
    let (executable, real) = (modules::executable()?, sys::global_symbol(c"memcpy") as usize);
    // An address within the executable is a stub that leads through its imports, or a sanitizer's function.
    (real != 0 && executable.segment_at(real as u64).is_none()).then_some(())?;
    let constants = executable.segments().filter(|segment| segment.is_constant());
    for ([start, end], range) in CONSTANTS.iter().zip(constants.map(|segment| segment.range())) {
        start.store(range.start, Relaxed);
        end.store(range.end, Relaxed);
    }
    MEMCPY.store(real, Relaxed);
    // glibc may have one function for `memcpy` and `memmove`. Both imports then lead to the stand-in, and on to it.
    imports::redirect(executable, |old| (old == real).then_some(memcpy as Memcpy as usize))
}

pub fn thread_started(stack_top: u64) {
    newest().stack_top.set(stack_top as usize);
}

pub fn note_new(libc: &Libc, block: Block) {
    let newest = newest();
    // SAFETY: the block has just been allocated.
    newest.tail.set(!(std::ptr::from_ref(unsafe { block.tail(libc) }) as usize));
    newest.size.set(block.size);
    newest.pointer.set(if block.is_paged() { 0 } else { !(block.pointer as usize) });
}

/// Call it before any block is freed or reallocated.
pub fn forget(pointer: *mut u8) {
    if newest().pointer.get() == !(pointer as usize) {
        newest().pointer.set(0);
    }
}

/// # Safety
/// The arguments must be valid for `memcpy`.
unsafe extern "C" fn memcpy(to: *mut u8, from: *const u8, length: usize) -> *mut u8 {
    let newest = newest();
    // SAFETY: `trace` stored libc's function before it made this one reachable, and the arguments are valid for it.
    unsafe {
        let real = std::mem::transmute::<usize, Memcpy>(MEMCPY.load(Relaxed));
        if newest.pointer.get() == !(to as usize) && newest.size.get() == length {
            fill_newest(to, from, length, real)
        } else {
            real(to, from, length)
        }
    }
}

/// # Safety
/// The arguments must be valid for `memcpy`, and `to` and `length` those of the thread's newest block.
#[inline(never)]
unsafe extern "C" fn fill_newest(to: *mut u8, from: *const u8, length: usize, real: Memcpy) -> *mut u8 {
    let (newest, source) = (newest(), from as u64);
    newest.pointer.set(0);
    // SAFETY: the arguments are valid for `memcpy`. The tail is a static, or follows the bytes at `to`.
    let (copy, tail) = unsafe {
        (std::slice::from_raw_parts(real(to, from, length), length), &*(!newest.tail.get() as *const Tail))
    };
    // A value on the stack is being moved into the block. The label is gone if another thread has freed the block.
    let is_on_stack = (&raw const source as usize..newest.stack_top.get()).contains(&(from as usize));
    if is_on_stack || Block::from_label(to, tail, length).is_none_or(|block| block.size != length) {
        return to;
    }
    let holds = |[start, end]: &[AtomicU64; 2]| (start.load(Relaxed)..end.load(Relaxed)).contains(&source);
    let is_constant = CONSTANTS.iter().any(holds);
    if slots::tail_of(from).is_some() {
        // SAFETY: `from` lies in a live block, since `memcpy` has just read it.
        unsafe { report_followed(from) };
    } else if !is_constant {
        tail.source.store(!source, Relaxed);
    }
    sys::keeping_errno(|| {
        send(Inspection::Copied { pointer: to as u64, source, is_constant, written: Written::of(copy) })
    });
    to
}

/// Reading a block in a slot counts as a use of it. So it is hashed once, while a copy uses it anyway, and the
/// collector compares that with the hash at its end.
///
/// # Safety
/// `within` must lie in a live block in a slot.
unsafe fn report_followed(within: *const u8) -> Option<()> {
    let pointer = slots::first_copy_from(within)?;
    // SAFETY: `pointer` is the start of that live block.
    let written = unsafe { Block::from_label(pointer, slots::tail_of(pointer)?, usize::MAX)?.written() }?;
    send(Inspection::CopiedFrom { pointer: pointer as u64, written })
}

/// Whether the block is a copy, and its source still has the same bytes. The source may have been unmapped, so
/// the kernel reads it unless it is pinned.
///
/// # Safety
/// The block is live, and no other thread writes to it.
pub unsafe fn equals_source(libc: &Libc, block: Block) -> bool {
    const PIECE_BYTES: usize = 512;
    // SAFETY: the block is live with `size` bytes.
    let (source, copy) = unsafe {
        (block.tail(libc).source.load(Relaxed), std::slice::from_raw_parts(block.pointer, block.size))
    };
    if source != 0 && pins::cover(!source as usize, copy.len()) {
        // SAFETY: the pages are mapped for good. The reads are volatile, since the program may be writing there.
        let read = |at| unsafe { (!source as *const u8).add(at).read_volatile() };
        return copy.iter().enumerate().all(|(at, &byte)| read(at) == byte);
    }
    let is_equal = |(index, piece): (usize, &[u8])| {
        let mut buffer = [0_u8; PIECE_BYTES];
        let local = [buffer.as_mut_ptr() as usize, piece.len()];
        let remote = [(!source as usize).wrapping_add(index * PIECE_BYTES), piece.len()];
        let arguments = [
            super::pauses::inspected_pid() as usize,
            local.as_ptr() as usize,
            1,
            remote.as_ptr() as usize,
            1,
            0,
        ];
        // SAFETY: both arrays are an `iovec`, and the call writes only to the buffer, which has room for the piece.
        let read = unsafe { sys::call(Syscall::PROCESS_VM_READV, arguments) };
        read.is_ok_and(|read| read == piece.len()) && buffer[..piece.len()] == *piece
    };
    source != 0 && copy.chunks(PIECE_BYTES).enumerate().all(is_equal)
}
