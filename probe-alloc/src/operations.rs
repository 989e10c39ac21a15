//! What happens around a watched allocator call: it is counted, then traced.

use crate::measure::{counter, exclusive};
use crate::{gate, tracer};

#[inline(always)]
pub fn are_watched() -> bool {
    gate::watchers() as u64 | tracer::semaphores() != 0
}

#[inline(always)]
pub fn before_alloc() {
    exclusive::wait_for_turn();
}

/// `pointer` is 0 if the allocation failed.
pub fn allocated(pointer: usize, size: usize) {
    let is_measured = counter::allocated(size);
    if pointer != 0 {
        tracer::allocated(is_measured, pointer, size);
    }
}

pub fn freeing(pointer: usize, size: usize) {
    exclusive::wait_for_turn();
    tracer::freeing(counter::freed(size), pointer, size);
}

pub fn reallocating(old: usize, old_size: usize) {
    exclusive::wait_for_turn();
    tracer::reallocating(old, old_size);
}

/// `pointer` is 0 if the reallocation failed.
pub fn reallocated(pointer: usize, size: usize, old: usize, old_size: usize) {
    tracer::reallocated(counter::reallocated(size, old_size), pointer, size, old, old_size);
}
