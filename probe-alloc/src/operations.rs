//! What happens around a watched allocator call: it is counted, then traced.

use crate::ledger::{self, Reallocation, Ticket};
use crate::measure::{counter, exclusive};
use crate::{gate, tracer};

/// Who watches: [`NOBODY`], [`ONLY_RECORDER`], or anything else. The fourth semaphore is never
/// raised, so the recorder's bit is its own.
#[inline(always)]
pub fn watchers() -> u64 {
    gate::watchers() as u64 | tracer::semaphores()
}

pub const NOBODY: u64 = 0;
/// So it is in most of a profiled test. That path calls nothing but the recorder, and is quick even
/// when this crate is not optimised.
pub const ONLY_RECORDER: u64 = gate::RECORDER as u64;

#[inline(always)]
pub fn before_alloc() {
    exclusive::wait_for_turn();
}

/// `pointer` is 0 if the allocation failed.
pub fn allocated(pointer: usize, size: usize) {
    let is_measured = counter::allocated(size);
    if is_measured {
        ledger::allocated(pointer, size);
    }
    if pointer != 0 {
        tracer::allocated(is_measured, pointer, size);
    }
}

pub fn freeing(pointer: usize, size: usize) {
    let is_measured = counter::freed(size);
    if gate::is_alerted() {
        exclusive::wait_for_turn();
        ledger::freeing(is_measured, pointer, size);
    }
    tracer::freeing(is_measured, pointer, size);
}

pub fn reallocating(old: usize, old_size: usize) -> Ticket {
    let mut ticket = Ticket::NONE;
    if gate::is_alerted() {
        exclusive::wait_for_turn();
        ticket = ledger::reallocating(old);
    }
    tracer::reallocating(old, old_size);
    ticket
}

/// `pointer` is 0 if the reallocation failed.
pub fn reallocated(ticket: Ticket, pointer: usize, size: usize, old: usize, old_size: usize) {
    let is_measured = counter::reallocated(size, old_size);
    if is_measured || ticket.0 != 0 {
        ledger::reallocated(Reallocation { ticket, old, old_size, pointer, size });
    }
    tracer::reallocated(is_measured, pointer, size, old, old_size);
}
