//! Hands a suite's tests out to the jobs that run them.
//!
//! Jobs that run tests of one binary wait for each other while its debug info is read, and each needs a fork
//! server for it. So half of the jobs work from the end of the list, where other binaries are.

use std::collections::VecDeque;
use std::sync::Mutex;

use crate::support::locked;

pub struct Queue<T> {
    waiting: Mutex<VecDeque<T>>,
    /// How many of the items are not urgent.
    ordinary: usize,
}

impl<T: Copy> Queue<T> {
    /// The first `urgent` items are handed out before any other, in their order.
    pub fn new(items: &[T], urgent: usize) -> Self {
        Self { waiting: Mutex::new(items.iter().copied().collect()), ordinary: items.len() - urgent }
    }

    /// The next item for the job with this number. Job 0 gets them in their order.
    pub fn take(&self, job: usize) -> Option<T> {
        let mut waiting = locked(&self.waiting);
        if job.is_multiple_of(2) || waiting.len() > self.ordinary {
            waiting.pop_front()
        } else {
            waiting.pop_back()
        }
    }
}

#[test]
fn urgent_items_go_first_and_the_rest_from_both_ends() {
    let queue = Queue::new(&['a', 'b', 'c', 'd', 'e', 'f'], 2);
    let taken = [1, 1, 1, 0, 3, 2, 0].map(|job| queue.take(job).unwrap_or('-'));
    assert_eq!(String::from_iter(taken), "abfced-");
}
