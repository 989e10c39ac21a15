//! Allocator operations, as the builtin recorder writes them to its ring.
//!
//! The usual path calls nothing, and each unusual one finishes the job in a function of its own.
//! With no value to keep across a call, the usual path has few registers to save.

use super::announce::{ensure_introduced, is_introduced};
use super::describe::{guessed_id, walked_id};
use super::thread::Thread;
use super::unwind::Registers;
use super::wire::{Ring, kind};
use super::{Output, ring};

#[inline(always)]
fn open_ring(thread: &Thread) -> Option<&'static Ring> {
    ring::current().filter(|_| !thread.muted.get())
}

#[inline(always)]
fn write(kind: u8, pointer: usize, size: usize) {
    let thread = crate::current_thread();
    let Some(ring) = open_ring(thread) else { return };
    if is_introduced(thread, Output::Ring) {
        ring::write(ring, thread.tid.get(), kind, [pointer as u64, size as u64, 0]);
    } else {
        introduce_and_write(pointer, size, kind);
    }
}

#[cold]
#[inline(never)]
fn introduce_and_write(pointer: usize, size: usize, kind: u8) {
    let thread = crate::current_thread();
    ensure_introduced(thread, Output::Ring);
    if let Some(ring) = ring::current() {
        ring::write(ring, thread.tid.get(), kind, [pointer as u64, size as u64, 0]);
    }
}

#[inline(always)]
fn write_with_stack(kind: u8, pointer: usize, size: usize) {
    let thread = crate::current_thread();
    let Some(ring) = open_ring(thread) else { return };
    let registers @ Registers { ip, sp, bp } = Registers::here();
    if is_introduced(thread, Output::Ring)
        && let Some(stack) = guessed_id(thread, registers)
    {
        ring::write(ring, thread.tid.get(), kind, [pointer as u64, size as u64, stack]);
    } else {
        walk_and_write(pointer, size, kind, ip, sp, bp);
        registers.outlive_call();
    }
}

/// The registers come apart, so that they are passed in registers.
#[inline(never)]
fn walk_and_write(pointer: usize, size: usize, kind: u8, ip: u64, sp: u64, bp: u64) {
    let thread = crate::current_thread();
    ensure_introduced(thread, Output::Ring);
    let stack = walked_id(thread, Output::Ring, Registers { ip, sp, bp });
    if let Some(ring) = ring::current() {
        ring::write(ring, thread.tid.get(), kind, [pointer as u64, size as u64, stack]);
    }
}

/// After an allocation that succeeded.
#[inline(always)]
pub fn allocated(pointer: usize, size: usize) {
    write_with_stack(kind::ALLOC, pointer, size);
}

/// Before a free. It needs no stack: a free is charged to its block's.
#[inline(always)]
pub extern "C" fn freeing(pointer: usize) {
    write(kind::FREE, pointer, 0);
}

/// Before a reallocation. Another thread may be given the old address before the call returns,
/// so the release takes its place in the order now.
#[inline(always)]
pub extern "C" fn reallocating(pointer: usize, size: usize) {
    write(kind::RELEASE, pointer, size);
}

/// After a reallocation, with a null pointer if it failed.
#[inline(always)]
pub extern "C" fn reallocated(pointer: usize, size: usize) {
    write_with_stack(kind::REALLOC, pointer, size);
}
