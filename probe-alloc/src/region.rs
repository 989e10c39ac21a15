//! Named phases of a test, requests of a server, and functions of an interpreted program.

use std::pin::Pin;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};

use crate::hook;

/// Runs `work` under a label, which shows as a frame in flamegraphs and diffs.
///
/// The region covers this thread only, and ends when `work` returns or panics. Regions nest.
/// For a future, use [`region_future`].
///
/// ```
/// let words = probe_alloc::region("split", || "a b c".split(' ').collect::<Vec<_>>());
/// assert_eq!(words.len(), 3);
/// ```
pub fn region<T>(name: &str, work: impl FnOnce() -> T) -> T {
    let frame = |work: &mut dyn FnMut()| {
        region_frame(name, None, &mut || {
            work();
            Poll::Ready(())
        });
    };
    through_frame(frame, work)
}

/// Like [`region()`], for a future: every poll is under the label, on any executor and thread.
///
/// The region lasts from the first poll until the future is done or dropped, and counts as one repeat.
/// The tasks that run between its polls are outside it, and so are those that it spawns. Reports
/// show the first 256 bytes of the name.
///
/// ```
/// # tokio::runtime::Runtime::new().unwrap().block_on(async {
/// let request = probe_alloc::region_future("GET /health", async { "ok".to_owned() });
/// assert_eq!(tokio::spawn(request).await.unwrap(), "ok");
/// # });
/// ```
pub fn region_future<N: AsRef<str>, F: Future>(name: N, future: F) -> impl Future<Output = F::Output> {
    InRegion { name, future: Some(future), suspended_as: None }
}

/// A tail call: the rest of the innermost region is under `name`, which shows below its present name.
///
/// It takes no stack and needs no end, as it ends with that region. A name that the region has had
/// already leads back to it, so a loop of tail calls stays as deep as its first round. Outside a
/// region, this does nothing.
///
/// ```
/// use probe_alloc::{region, replace_region};
///
/// region("a", || {
///     region("b", || {
///         replace_region("c");
///         vec![0_u8; 100] // a > b > c
///     });
///     region("d", || vec![0_u8; 100]) // a > d
/// });
/// ```
pub fn replace_region(name: &str) {
    hook::replace_region(name);
}

/// Calls `work` from inside `frame`, a function that is not generic and so has one fixed name.
#[inline(always)]
pub(crate) fn through_frame<T>(frame: impl FnOnce(&mut dyn FnMut()), work: impl FnOnce() -> T) -> T {
    let (mut work, mut result) = (Some(work), None);
    frame(&mut || result = work.take().map(|work| work()));
    result.expect("the frame calls its closure once")
}

/// The collector finds this function on a stack by its name, and puts the region's name there.
/// `future` is the number of the future that `work` polls.
#[inline(never)]
fn region_frame(name: &str, future: Option<usize>, work: &mut dyn FnMut() -> Poll<()>) {
    struct Exit;
    impl Drop for Exit {
        fn drop(&mut self) {
            hook::exit_region();
        }
    }
    match future {
        Some(number) => hook::resume_region(name, number),
        None => hook::enter_region(name),
    }
    let exit = Exit;
    if work().is_pending() {
        std::mem::forget(exit);
        hook::suspend_region();
    }
}

struct InRegion<N: AsRef<str>, F> {
    name: N,
    /// The future is pinned. It is dropped in place once it is done, so that its frees fall within the
    /// region.
    future: Option<F>,
    /// The future's number, while it is suspended between two polls.
    suspended_as: Option<usize>,
}

impl<N: AsRef<str>, F: Future> Future for InRegion<N, F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, context: &mut Context) -> Poll<F::Output> {
        static FUTURES: AtomicUsize = AtomicUsize::new(0);
        // SAFETY: nothing is moved out of `future`, here or in `drop`.
        let Self { name, future, suspended_as } = unsafe { self.get_unchecked_mut() };
        // SAFETY: `future` is never moved once `self` is pinned, and `Self` is `Unpin` only if the future is.
        let mut future = unsafe { Pin::new_unchecked(future) };
        let number = suspended_as.take().unwrap_or_else(|| FUTURES.fetch_add(1, Relaxed));
        let mut output = Poll::Pending;
        region_frame(name.as_ref(), Some(number), &mut || {
            output = future.as_mut().as_pin_mut().expect("a future was polled after its end").poll(context);
            if output.is_pending() {
                *suspended_as = Some(number);
                return Poll::Pending;
            }
            future.set(None);
            Poll::Ready(())
        });
        output
    }
}

impl<N: AsRef<str>, F> Drop for InRegion<N, F> {
    fn drop(&mut self) {
        if self.suspended_as.is_some() {
            region_frame(self.name.as_ref(), self.suspended_as, &mut || {
                self.future = None;
                Poll::Ready(())
            });
        }
    }
}
