//! What happens around a watched allocator call: it is counted, then traced.

use crate::ledger::{self, Reallocation, Ticket};
use crate::measure::{counter, exclusive};
use crate::{gate, tracer};

#[inline(always)]
pub fn are_watched() -> bool {
    gate::watchers() as u64 | tracer::semaphores() != 0
}

/// Whether the builtin recorder is the only watcher, as it is in most of a profiled test. That
/// path calls nothing but the recorder, so it is quick even when this crate is not optimised.
#[inline(always)]
fn are_only_recorded() -> bool {
    gate::watchers() == 1 && tracer::semaphores() == 0 && tracer::is_recording()
}

#[inline(always)]
pub fn before_alloc() {
    if !are_only_recorded() {
        exclusive::wait_for_turn();
    }
}

/// `pointer` is 0 if the allocation failed.
#[inline(always)]
pub fn allocated(pointer: usize, size: usize) {
    if pointer != 0 && are_only_recorded() {
        tracer::record_allocated(pointer, size)
    } else {
        count_allocated(pointer, size)
    }
}

#[inline(always)]
pub fn freeing(pointer: usize, size: usize) {
    if are_only_recorded() { tracer::record_freeing(pointer) } else { count_freeing(pointer, size) }
}

fn count_allocated(pointer: usize, size: usize) {
    let is_measured = counter::allocated(size);
    if is_measured {
        ledger::allocated(pointer, size);
    }
    if pointer != 0 {
        tracer::allocated(is_measured, pointer, size);
    }
}

fn count_freeing(pointer: usize, size: usize) {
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
