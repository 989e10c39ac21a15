//! Telling threads apart without allocating.

/// Non-zero, and different for all threads that are alive.
pub fn this_thread() -> usize {
    thread_local!(static MARK: u8 = const { 0 });
    MARK.with(|mark| std::ptr::from_ref(mark) as usize)
}
