//! Holds a recording against the kernel's figures, so that memory which no hook saw still shows up.
//!
//! A `survey` gives each resident page of a running process to an owner. It knows the `stacks` of threads from
//! the shim's reports and the memory of `glibc` from its headers, and names the `place` of what has no owner.
//! Memory that was unmapped before the survey shows only in the kernel's high-water mark, and `peak` says how
//! much of that the recording can explain.

mod glibc;
mod peak;
mod place;
mod stacks;
mod survey;

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::Entry;
use super::running::RunningProcesses;
use crate::collect::event::footprint::{Footprint, NOISE_BYTES};
use crate::collect::event::{ProcessId, RawStack, ThreadId, Trace};
use crate::collect::ledger::Ledger;
use crate::profile::{Hook, NoteKind, Unexplained};
use crate::support::procfs::Pid;
use crate::support::text::size;
use peak::{Ending, Requested};
use place::{Place, Places};
pub use stacks::Spawn;
use stacks::Stacks;
pub use survey::Survey;

/// Resident memory that a survey found no owner for.
#[derive(Clone, Default)]
struct Rest {
    bytes: u64,
    /// Where most of it is. It is looked up only for more than noise.
    place: Option<Place>,
}

/// What is known of one process.
#[derive(Default)]
struct Watched {
    stacks: Stacks,
    /// What had no owner at the latest snapshot, and how much of that had none at the one before either. The
    /// ledger lags behind a running program, so a single snapshot can find memory that is about to be reported.
    latest: Option<Vec<(Range<u64>, u64)>>,
    latest_bytes: Option<u64>,
    /// The largest rest that has lasted from one snapshot to the next.
    lasting: Option<Rest>,
    end: Option<End>,
}

enum End {
    StayedSmall,
    Surveyed(Rest, Ending),
}

#[derive(Default)]
pub struct Reconciler {
    processes: FxHashMap<ProcessId, Watched>,
    places: Places,
}

impl Reconciler {
    pub fn take(
        &mut self,
        trace: &Trace,
        ledger: &Ledger,
        thread: ThreadId,
        report: Footprint,
        stack: RawStack,
    ) {
        let process = trace.thread(thread).process;
        let watched = self.processes.entry(process).or_default();
        match report {
            Footprint::Spawning { number } => watched.stacks.expect(number, Spawn { thread, stack }),
            Footprint::Stack { number, top, bytes } => watched.stacks.begin(thread, number, top, bytes),
            Footprint::StackUsed { bytes } => watched.stacks.end(thread, Some(bytes)),
            Footprint::StayedSmall => {
                (watched.stacks, watched.end) = (Stacks::default(), Some(End::StayedSmall))
            }
            Footprint::PausedAtEnd { peak, .. } => {
                // A `LockedAllocator` does not see C's calls to `malloc`, so a block that the ledger lacks is
                // not one that is about to be reported.
                let sees_malloc = trace.process(process).hook == Some(Hook::Malloc);
                let pid = RunningProcesses::default().pid_of(trace.process(process));
                let survey =
                    pid.and_then(|pid| Survey::of(pid, ledger, process, &watched.stacks, sees_malloc));
                watched.end = survey.map(|survey| {
                    let rest =
                        self.places.rest(&survey, survey.unowned_bytes.saturating_sub(peak.inherited_bytes));
                    End::Surveyed(rest, Ending::new(peak, &survey, &watched.stacks, ledger, process))
                });
                watched.stacks = Stacks::default();
            }
        }
    }

    pub fn end_thread(&mut self, trace: &Trace, thread: ThreadId) {
        let watched = self.processes.get_mut(&trace.thread(thread).process);
        watched.into_iter().for_each(|watched| watched.stacks.end(thread, None));
    }

    /// Surveys a process for a snapshot, while it runs on. With `knows_all`, the recording has reported its
    /// threads' stacks and has seen it from its start, so that memory without an owner is unexplained.
    pub fn snapshot(
        &mut self,
        pid: Pid,
        ledger: &Ledger,
        process: ProcessId,
        knows_all: bool,
    ) -> Option<Survey> {
        let watched = self.processes.entry(process).or_default();
        let survey = Survey::of(pid, ledger, process, &watched.stacks, true)?;
        let before = watched.latest.replace(survey.unowned.clone()).filter(|_| knows_all);
        let lasting = before.map(|before| bytes_in_both(&before, &survey.unowned));
        watched.latest_bytes = lasting;
        if let Some(bytes) =
            lasting.filter(|&bytes| watched.lasting.as_ref().is_none_or(|it| bytes > it.bytes))
        {
            watched.lasting = Some(self.places.rest(&survey, bytes));
        }
        Some(survey)
    }

    /// Gives each entry what is unexplained in its process. Tests that share a process all get that.
    pub fn add_to(&self, entries: &mut [Entry]) {
        let mut requested: FxHashMap<ProcessId, Requested> = FxHashMap::default();
        entries.iter().for_each(|entry| requested.entry(entry.process).or_default().add(&entry.test));
        for Entry { test, process, .. } in entries.iter_mut().filter(|entry| entry.test.coverage.calls) {
            let Some((unexplained, place)) =
                self.processes.get(process).and_then(|it| it.result(requested[process]))
            else {
                continue;
            };
            test.unexplained = Some(unexplained);
            if unexplained.bytes > 0 {
                let place = place.map_or("which had been given back by its end".to_owned(), Place::phrase);
                test.notes.push(NoteKind::Unexplained.saying(format!(
                    "Its process had at least {} of resident memory that no recorded block explains, {place}.",
                    size(unexplained.bytes)
                )));
            }
        }
    }
}

/// How many bytes two lists of stretches can have in common. Each stretch has its resident bytes, and both
/// lists are in order of address.
fn bytes_in_both(earlier: &[(Range<u64>, u64)], later: &[(Range<u64>, u64)]) -> u64 {
    let in_earlier = |(range, bytes): &(Range<u64>, u64)| {
        let from = &earlier[earlier.partition_point(|(it, _)| it.end <= range.start)..];
        let overlaps = from.iter().take_while(|(it, _)| it.start < range.end);
        let shared =
            overlaps.map(|(it, bytes)| (it.end.min(range.end) - it.start.max(range.start)).min(*bytes));
        shared.sum::<u64>().min(*bytes)
    };
    later.iter().map(in_earlier).sum()
}

impl Watched {
    /// The place is `None` for memory that only the high-water mark shows.
    fn result(&self, requested: Requested) -> Option<(Unexplained, Option<&Place>)> {
        let (last, at_peak) = match &self.end {
            Some(End::StayedSmall) => return Some((Unexplained::default(), None)),
            Some(End::Surveyed(rest, ending)) => (Some(rest), ending.unexplained_at_peak(requested)),
            None => (None, 0),
        };
        let largest = last.into_iter().chain(&self.lasting).max_by_key(|rest| rest.bytes)?;
        let past_noise = |bytes| if bytes < NOISE_BYTES { 0 } else { bytes };
        let bytes = past_noise(largest.bytes.max(at_peak));
        let at_end = past_noise(last.map(|rest| rest.bytes).or(self.latest_bytes)?).min(bytes);
        Some((Unexplained { bytes, at_end }, largest.place.as_ref().filter(|_| largest.bytes >= bytes / 2)))
    }
}
