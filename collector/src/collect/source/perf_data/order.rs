//! Puts records in order of time. perf empties one CPU's buffer after another, and marks the end of
//! each round: nothing that follows a mark is older than what came before the previous one.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use anyhow::Result;

use super::framing::Record;

/// Beyond this size, the oldest records are released without waiting for the end of a round.
const MAX_WAITING_BYTES: usize = 1 << 30;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Waiting {
    time: u64,
    arrival: u64,
    event: usize,
    kind: u32,
    misc: u16,
    body: Box<[u8]>,
}

#[derive(Default)]
pub struct TimeOrder {
    waiting: BinaryHeap<Reverse<Waiting>>,
    bytes: usize,
    arrivals: u64,
    latest: u64,
    latest_of_previous_round: u64,
    /// Records up to this time can be released, since nothing older can still arrive.
    safe_time: u64,
}

impl TimeOrder {
    pub fn push(&mut self, time: u64, event: usize, Record { kind, misc, body }: Record) {
        self.arrivals += 1;
        self.bytes += size_of::<Waiting>() + body.len();
        self.latest = self.latest.max(time);
        let (arrival, body) = (self.arrivals, body.into());
        self.waiting.push(Reverse(Waiting { time, arrival, event, kind, misc, body }));
    }

    pub fn end_round(&mut self) {
        self.safe_time = std::mem::replace(&mut self.latest_of_previous_round, self.latest);
    }

    pub fn end(&mut self) {
        self.safe_time = u64::MAX;
    }

    /// Calls `take` with the event index and contents of each record that can be released, oldest first.
    pub fn release(&mut self, mut take: impl FnMut(usize, Record) -> Result<()>) -> Result<()> {
        while self
            .waiting
            .peek()
            .is_some_and(|next| next.0.time <= self.safe_time || self.bytes > MAX_WAITING_BYTES)
            && let Some(Reverse(Waiting { event, kind, misc, body, .. })) = self.waiting.pop()
        {
            self.bytes -= size_of::<Waiting>() + body.len();
            take(event, Record { kind, misc, body: &body })?;
        }
        Ok(())
    }
}
