//! Takes the place of `tracer` on platforms without probes.

#[inline(always)]
pub fn semaphores() -> u64 {
    0
}

#[inline(always)]
pub fn load_relaxed(value: &std::sync::atomic::AtomicUsize) -> usize {
    value.load(std::sync::atomic::Ordering::Relaxed)
}

pub fn record_allocated(_pointer: usize, _size: usize) {}
pub fn record_freeing(_pointer: usize) {}
pub fn record_reallocated(_pointer: usize, _size: usize) {}
pub fn allocated(_is_measured: bool, _pointer: usize, _size: usize) {}
pub fn freeing(_is_measured: bool, _pointer: usize, _size: usize) {}
pub fn reallocating(_old: usize, _old_size: usize) {}
pub fn reallocated(_is_measured: bool, _pointer: usize, _size: usize, _old: usize, _old_size: usize) {}
pub fn enter_region(_name: &str) {}
pub fn exit_region() {}
