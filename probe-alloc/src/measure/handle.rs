//! Letting other threads and tasks into a measurement.

use std::fmt;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;

use super::blocks::scope::{self, Scope};
use super::blocks::{self, AccountId};
use super::counter::Counting;
use super::untracked::Untracked;

/// Lets worker threads and tasks into a running measurement, and into those around it.
///
/// Wait for the workers before the measurement ends: what they do later is not counted. When they
/// run side by side, the peak depends on their timing; calls and bytes do not.
///
/// ```
/// # #[global_allocator]
/// # static GLOBAL: probe_alloc::LockedAllocator<std::alloc::System> = probe_alloc::LockedAllocator::system();
/// use probe_alloc::{Handle, measure};
///
/// let ((), report) = measure(|| {
///     let handle = Handle::current();
///     let work = move || handle.enter(|| drop(std::hint::black_box(vec![0_u8; 50_000])));
///     std::thread::spawn(work).join().unwrap();
/// });
/// assert!(report.peak_bytes >= 50_000);
/// ```
#[derive(Clone)]
pub struct Handle(Untracked<Arc<Scope>>);

impl Handle {
    /// A handle to the measurement that the calling code is in.
    ///
    /// # Panics
    /// If it is in none. Take the handle inside the measured closure, and move it to the worker.
    #[track_caller]
    pub fn current() -> Self {
        Self::try_current().expect(
            "no `measure` is running on this thread: call `Handle::current()` inside the measured closure, \
             outside `untracked`, and move the handle to the worker",
        )
    }

    pub(crate) fn try_current() -> Option<Self> {
        scope::with_current(|scope| scope.map(|scope| Self(Untracked::new(|| Arc::clone(scope)))))
    }

    /// A handle to a new measurement, nested in the current one.
    pub(super) fn nested(account: AccountId) -> Self {
        scope::with_current(|outer| Self(Untracked::new(|| Arc::new(Scope::new(account, outer.cloned())))))
    }

    pub(super) fn account(&self) -> AccountId {
        self.0.account
    }

    /// Runs `work` on this thread as part of the handle's measurement.
    ///
    /// Meanwhile the thread leaves any other `measure` that it is in, so a pool's thread that takes
    /// jobs from two tests keeps them apart.
    pub fn enter<T>(&self, work: impl FnOnce() -> T) -> T {
        let _counting = Counting::start();
        scope::switch(Some(&self.0), work)
    }

    /// Makes every poll of `future` part of the handle's measurement, on any executor and thread.
    ///
    /// ```
    /// # #[global_allocator]
    /// # static GLOBAL: probe_alloc::LockedAllocator<std::alloc::System> = probe_alloc::LockedAllocator::system();
    /// use probe_alloc::{Handle, measure_future};
    ///
    /// # tokio::runtime::Runtime::new().unwrap().block_on(async {
    /// let (_buffer, report) = measure_future(async {
    ///     tokio::spawn(Handle::current().enter_future(async { vec![0_u8; 50_000] })).await
    /// })
    /// .await;
    /// assert!(report.retained_bytes >= 50_000);
    /// # });
    /// ```
    pub fn enter_future<F: Future>(&self, future: F) -> impl Future<Output = F::Output> + use<F> {
        let handle = self.clone();
        async move {
            // Awaited in a block of its own, a future is dropped within its last poll.
            #[allow(clippy::redundant_async_block)]
            let mut future = pin!(async move { future.await });
            poll_fn(|context| {
                let polled = handle.enter(|| future.as_mut().poll(context));
                if polled.is_ready() {
                    // Most runtimes' wakers point to the task.
                    blocks::mark_task(&handle.0, context.waker().data().addr());
                }
                polled
            })
            .await
        }
    }
}

impl fmt::Debug for Handle {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("Handle").finish_non_exhaustive()
    }
}
