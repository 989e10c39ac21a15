//! Without the global allocator every count is zero, and no assertion may pass on such counts.

mod support;

use std::alloc::System;
use std::pin::pin;
use std::task::{Context, Waker};

use probe_alloc::{LockedAllocator, assert_constant_memory, assert_no_growth, measure, measure_future};
use support::{assert_has, failure};

/// This stands for an allocator whose `#[global_allocator]` attribute was forgotten.
static GLOBAL: LockedAllocator<System> = LockedAllocator::system();

#[test]
fn every_measurement_fails_and_shows_the_line_to_add() {
    std::hint::black_box(&GLOBAL);
    for message in [
        failure(|| measure(|| ())),
        failure(|| pin!(measure_future(async {})).poll(&mut Context::from_waker(Waker::noop()))),
        failure(|| assert_constant_memory(|_| ())),
        failure(|| assert_no_growth(|| ())),
    ] {
        assert_has(&message, "#[global_allocator]\n    static GLOBAL: probe_alloc::LockedAllocator<");
    }
}
