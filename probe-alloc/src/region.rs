//! Named phases of a test.

use crate::hook;

/// Runs `work` under a label, which shows as a frame in flamegraphs and diffs.
///
/// The region covers this thread only, and ends when `work` returns or panics. Regions nest.
///
/// ```
/// let words = probe_alloc::region("split", || "a b c".split(' ').collect::<Vec<_>>());
/// assert_eq!(words.len(), 3);
/// ```
pub fn region<T>(name: &str, work: impl FnOnce() -> T) -> T {
    through_frame(|work| region_frame(name, work), work)
}

/// Calls `work` from inside `frame`, a function that is not generic and so has one fixed name.
#[inline(always)]
pub(crate) fn through_frame<T>(frame: impl FnOnce(&mut dyn FnMut()), work: impl FnOnce() -> T) -> T {
    let (mut work, mut result) = (Some(work), None);
    frame(&mut || result = work.take().map(|work| work()));
    result.expect("the frame calls its closure once")
}

/// The collector finds this function on a stack by its name, and puts the region's name there.
#[inline(never)]
fn region_frame(name: &str, work: &mut dyn FnMut()) {
    struct Exit;
    impl Drop for Exit {
        fn drop(&mut self) {
            hook::exit_region();
        }
    }
    hook::enter_region(name);
    let _exit = Exit;
    work();
}
