//! Losses and duplicates, from the sequence numbers in a probe's fifth argument.

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{Arguments, Probe};
use crate::event::{ProcessId, ThreadId};

/// How far apart two copies of an event, or two events out of order, can be and still be told.
const WINDOW: u64 = 1 << 16;

pub enum Arrival {
    InOrder,
    /// The thread's previous events of this probe, this many, are missing.
    AfterGap(u64),
    Duplicate,
}

/// The numbers of one probe in one process.
#[derive(Default)]
struct Counter {
    /// The number before the first one that is expected.
    base: u64,
    highest: u64,
    received: u64,
    /// Recent numbers, each with a hash of its event, by the number's remainder.
    recent: FxHashMap<u16, (u64, u64)>,
}

impl Counter {
    fn missing(&self) -> u64 {
        (self.highest - self.base).saturating_sub(self.received)
    }
}

#[derive(Default)]
pub struct Sequences {
    starts_anywhere: bool,
    processes: FxHashMap<(ProcessId, Probe), Counter>,
    threads: FxHashMap<(ThreadId, Probe), u32>,
    /// From counters that have started over.
    missing_earlier: u64,
}

impl Sequences {
    pub fn starting_anywhere() -> Self {
        Self { starts_anywhere: true, ..Self::default() }
    }

    pub fn arrive(
        &mut self,
        process: ProcessId,
        thread: ThreadId,
        probe: Probe,
        arguments: &Arguments,
    ) -> Arrival {
        let (in_process, in_thread) = ((arguments[4] >> 32) as u32, arguments[4] as u32);
        let hash = FxBuildHasher.hash_one(arguments);
        let counter = self.processes.entry((process, probe)).or_default();
        // The number has 32 bits, and may wrap.
        let ahead = i64::from(in_process.wrapping_sub(counter.highest as u32) as i32);
        let mut number = counter.highest.checked_add_signed(ahead).unwrap_or(in_process.into());

        let earlier = counter.recent.get(&(number as u16)).filter(|earlier| earlier.0 == number);
        if earlier.is_some_and(|earlier| earlier.1 == hash) {
            return Arrival::Duplicate;
        }
        if earlier.is_some() || (number == 1 && counter.highest > WINDOW) {
            // The same number on another event: an `exec` has started the count over.
            self.missing_earlier += std::mem::take(counter).missing();
            number = in_process.into();
        }
        if self.starts_anywhere && (counter.received == 0 || number <= counter.base) {
            counter.base = number.saturating_sub(1);
        }
        counter.highest = counter.highest.max(number);
        counter.received += 1;
        counter.recent.insert(number as u16, (number, hash));

        let first_expected = if self.starts_anywhere { in_thread.wrapping_sub(1) } else { 0 };
        let previous = self.threads.insert((thread, probe), in_thread).unwrap_or(first_expected);
        match in_thread.wrapping_sub(previous) as i32 {
            step @ 2.. => Arrival::AfterGap(step as u64 - 1),
            _ => Arrival::InOrder,
        }
    }

    /// How many allocator events never arrived. Where a record of threads or regions is missing,
    /// that counts too, since events would be shown in the wrong place.
    pub fn missing(&self) -> u64 {
        let counters = self.processes.iter().filter(|((_, probe), _)| *probe != Probe::Stack);
        counters.map(|(_, counter)| counter.missing()).fold(self.missing_earlier, u64::saturating_add)
    }
}
