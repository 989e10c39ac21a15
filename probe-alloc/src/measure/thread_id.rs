//! Telling threads apart without allocating.

/// A number that is not 0, and that differs between all threads that are alive.
pub fn this_thread() -> usize {
    thread_local!(static MARK: u8 = const { 0 });
    MARK.with(|mark| std::ptr::from_ref(mark) as usize)
}
