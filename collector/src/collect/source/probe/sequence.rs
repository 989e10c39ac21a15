//! Losses and duplicates, from the sequence numbers in a probe's fifth argument.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::kind::Probe;
use crate::collect::event::{ProcessId, ThreadId};
use crate::collect::source::wire::description::Sequence;

/// How far apart two copies of an event, or two events out of order, can be and still be recognized.
const WINDOW: u64 = 1 << 10;

pub enum Arrival {
    InOrder,
    /// This many of the thread's previous events of this probe are missing.
    AfterGap(u64),
    Duplicate,
}

/// The sequence numbers that have arrived for one probe in one process.
#[derive(Default)]
struct Counter {
    /// For a process that was already running, the sum of the gaps in its threads' own numbers. Its
    /// process-wide numbers have false gaps, because threads race with the tracer's start and end.
    late_gaps: Option<u64>,
    highest: u64,
    received: u64,
    has_first: bool,
    /// The highest numbers so far, in order, each with a hash of its event.
    recent: VecDeque<(u64, u64)>,
}

impl Counter {
    /// The index of `number` in `recent`, or else where to insert it, which is nearly always at the end.
    fn find(&self, number: u64) -> Result<usize, usize> {
        if number > self.highest {
            return Err(self.recent.len());
        }
        self.recent.binary_search_by_key(&number, |&(number, _)| number)
    }

    fn missing(&self) -> u64 {
        self.late_gaps.unwrap_or(self.highest.saturating_sub(self.received))
    }
}

#[derive(Default)]
pub struct Sequences {
    processes: FxHashMap<(ProcessId, Probe), Counter>,
    threads: FxHashMap<(ThreadId, Probe), u32>,
    /// The events that were missing from counters before an `exec` restarted them.
    missing_earlier: u64,
}

impl Sequences {
    /// Notes an event's numbers. `hash` covers the whole event, and `is_late` says that the process was
    /// already running.
    pub fn arrive(
        &mut self,
        process: ProcessId,
        thread: ThreadId,
        probe: Probe,
        (Sequence { in_thread, in_process }, hash): (Sequence, u64),
        is_late: bool,
    ) -> Arrival {
        let counter = self.processes.entry((process, probe)).or_default();
        // The number has 32 bits, and may wrap.
        let ahead = i64::from(in_process.wrapping_sub(counter.highest as u32) as i32);
        let mut number = counter.highest.checked_add_signed(ahead).unwrap_or(in_process.into());

        let mut place = counter.find(number);
        if place.is_ok_and(|index| counter.recent[index].1 == hash) {
            return Arrival::Duplicate;
        }
        // A thread can be preempted between taking a number and firing, so even the first may come late.
        if number <= WINDOW && (place.is_ok() || number == 1 && counter.has_first) {
            // The same low number on another event: an `exec` has started the count over.
            self.missing_earlier += std::mem::take(counter).missing();
            (number, place) = (in_process.into(), Err(0));
        }
        counter.highest = counter.highest.max(number);
        counter.received += 1;
        counter.has_first |= number == 1;
        counter.recent.insert(place.unwrap_or_else(|index| index), (number, hash));
        if counter.recent.len() as u64 == WINDOW {
            counter.recent.pop_front();
        }

        let first_expected = if is_late { in_thread.wrapping_sub(1) } else { 0 };
        let previous = self.threads.insert((thread, probe), in_thread).unwrap_or(first_expected);
        let gap = (in_thread.wrapping_sub(previous) as i32).max(1) as u64 - 1;
        if is_late {
            *counter.late_gaps.get_or_insert(0) += gap;
        }
        if gap > 0 { Arrival::AfterGap(gap) } else { Arrival::InOrder }
    }

    /// How many allocator events never arrived. `with_context` also counts the missing records of
    /// threads and regions, without which events would be shown in the wrong place.
    pub fn missing(&self, with_context: bool) -> u64 {
        let counts = |probe: Probe| probe.call().is_some() || with_context && probe == Probe::Context;
        let counters = self.processes.iter().filter(|((_, probe), _)| counts(*probe));
        counters.map(|(_, counter)| counter.missing()).fold(self.missing_earlier, u64::saturating_add)
    }
}
