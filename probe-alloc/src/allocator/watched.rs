//! What happens around a watched allocator call: it is counted, and then recorded.
//!
//! A pointer here is the allocator's result, so it is null where the call failed.

use std::num::NonZeroUsize;

use crate::hook::{self, watchers};
use crate::measure::blocks::{self, Reallocation, Ticket, process};
use crate::measure::{counter, exclusive};

#[inline(always)]
pub fn before_alloc() {
    exclusive::wait_for_turn();
}

pub fn allocated(pointer: usize, size: usize, align: usize) {
    let is_measured = counter::allocated(size);
    if is_measured || process::account().is_some() {
        blocks::allocated(NonZeroUsize::new(pointer), size, align);
    }
    if pointer != 0 {
        hook::allocated(is_measured, pointer, size);
    }
}

pub fn freeing(pointer: usize, size: usize) {
    let is_measured = counter::freed(size);
    if watchers::any_cross_thread() {
        exclusive::wait_for_turn();
        blocks::freeing(is_measured, pointer, size);
    }
    hook::freeing(is_measured, pointer, size);
}

/// What the measurements and the recorder keep while a reallocation is under way.
type Pending = (Option<Ticket>, hook::Reallocation);

pub fn reallocating(old: usize, old_size: usize) -> Pending {
    let mut ticket = None;
    if watchers::any_cross_thread() {
        exclusive::wait_for_turn();
        ticket = blocks::reallocating(old);
    }
    (ticket, hook::reallocating(old, old_size))
}

pub fn reallocated((ticket, call): Pending, pointer: usize, size: usize, old: usize, old_size: usize) {
    let is_measured = counter::reallocated(size, old_size);
    if is_measured || ticket.is_some() || process::account().is_some() {
        blocks::reallocated(Reallocation {
            ticket,
            old,
            old_size,
            pointer: NonZeroUsize::new(pointer),
            size,
        });
    }
    hook::reallocated(is_measured, call, pointer, size);
}
