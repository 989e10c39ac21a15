//! Measurements of the whole process take turns, as each would count the other's work.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::task::Poll;
use std::time::Duration;

use super::blocks::{process, scope};

const POLL: Duration = Duration::from_micros(200);

static IS_TAKEN: AtomicBool = AtomicBool::new(false);

pub struct ProcessTurn(());

impl ProcessTurn {
    /// Tries to take the turn. If another has it, this sleeps a little and returns `None`.
    fn attempt() -> Option<Self> {
        if !IS_TAKEN.swap(true, Acquire) {
            return Some(Self(()));
        }
        let is_inside = scope::with_current(|scope| {
            scope.is_some_and(|scope| scope.accounts().any(|id| Some(id) == process::account()))
        });
        assert!(!is_inside, "one assertion of `whole_process` cannot run inside another");
        std::thread::sleep(POLL);
        None
    }

    pub fn take() -> Self {
        loop {
            if let Some(turn) = Self::attempt() {
                return turn;
            }
        }
    }

    /// Lets other futures run while it waits, as one of them may have the turn.
    pub async fn take_async() -> Self {
        loop {
            match Self::attempt() {
                Some(turn) => return turn,
                None => yield_now().await,
            }
        }
    }
}

impl Drop for ProcessTurn {
    fn drop(&mut self) {
        IS_TAKEN.store(false, Release);
    }
}

/// Lets the executor run its other tasks.
pub async fn yield_now() {
    let mut has_yielded = false;
    std::future::poll_fn(|context| {
        if std::mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}
