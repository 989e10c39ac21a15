//! How long each sleeping thread has slept. The kernel forgets that for the calls that a stop breaks off.
//!
//! The scheduler notes when a thread last ran, on a clock that each processor has for itself. So that time is held
//! against our own thread's, read on the same processor.

use std::time::Duration;

use rustc_hash::FxHashMap;
use rustix::thread::{CpuSet, gettid, sched_getaffinity, sched_setaffinity};

use crate::support::procfs::{self, LastRun, Pid};

/// Each thread's last run before it was asked to stop.
pub struct Waits(FxHashMap<Pid, LastRun>);

impl Waits {
    pub fn of(process: Pid) -> Self {
        Self(
            procfs::threads(process).into_iter().filter_map(|it| Some((it, procfs::last_run(it)?))).collect(),
        )
    }

    /// How long a thread that has now stopped had been asleep. It is never too long, and 0 if it is unknown.
    pub fn time_slept(&self, thread: Pid) -> Duration {
        let measure = || {
            let before = self.0.get(&thread).filter(|before| before.processor < CpuSet::MAX_CPU)?;
            // The stop accounts for one sleep. With any other, the thread has been awake in between.
            (procfs::last_run(thread)?.sleeps == before.sleeps + 1).then_some(())?;
            let (allowed, mut only) = (sched_getaffinity(None).ok()?, CpuSet::new());
            only.set(before.processor);
            sched_setaffinity(None, &only).ok()?;
            let now = procfs::last_run(gettid().as_raw_pid().cast_unsigned());
            sched_setaffinity(None, &allowed).ok()?;
            now?.ended.checked_sub(before.ended)
        };
        measure().unwrap_or_default()
    }
}
