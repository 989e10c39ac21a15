//! Hands a suite's tests out to the jobs that run them.
//!
//! Jobs that run tests of one binary wait for each other while its debug info is read, and each needs a fork
//! server for it. So half of the jobs work from the last binary backwards. The tests of a binary still start
//! in their order, as under libtest.

use std::collections::VecDeque;
use std::sync::Mutex;

use crate::support::locked;

pub struct Queue<T> {
    urgent: Mutex<VecDeque<T>>,
    /// None of them is empty.
    groups: Mutex<VecDeque<VecDeque<T>>>,
}

impl<T: Copy> Queue<T> {
    /// The `urgent` items are handed out before any other. Neighbours among the rest that `belong_together`
    /// keep their order.
    pub fn new(urgent: &[T], rest: &[T], belong_together: impl FnMut(&T, &T) -> bool) -> Self {
        let list = |items: &[T]| items.iter().copied().collect();
        Self {
            urgent: Mutex::new(list(urgent)),
            groups: Mutex::new(rest.chunk_by(belong_together).map(list).collect()),
        }
    }

    /// The next item for the job with this number. Job 0 gets them in their order.
    pub fn take(&self, job: usize) -> Option<T> {
        let urgent = locked(&self.urgent).pop_front();
        urgent.or_else(|| {
            let mut groups = locked(&self.groups);
            let at = if job.is_multiple_of(2) { 0 } else { groups.len().checked_sub(1)? };
            let item = groups.get_mut(at)?.pop_front();
            if groups[at].is_empty() {
                groups.remove(at);
            }
            item
        })
    }
}

#[test]
fn urgent_items_go_first_and_each_group_keeps_its_order() {
    let queue = Queue::new(&[8, 9], &[10, 11, 20, 21, 30, 31], |a, b| a / 10 == b / 10);
    let taken = [1, 1, 1, 0, 3, 1, 2, 0, 1].map(|job| queue.take(job).unwrap_or(0));
    assert_eq!(taken, [8, 9, 30, 10, 31, 20, 11, 21, 0]);
}
