//! Holds every thread of a process still.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::tracee::{Stop, Tracee};
use crate::support::procfs::{self, Pid};

/// A process whose threads all stand still. They run on when this is dropped.
pub struct Stopped {
    pub(super) threads: BTreeMap<Pid, Stop>,
    seized: Vec<Tracee>,
    #[cfg(target_arch = "x86_64")]
    pub(super) stub: super::stub::Place,
}

/// Runs `work` while the process stands still. Fails if one of its threads has not stopped within `patience`,
/// as happens during a `vfork`.
///
/// A thread of its own does the tracing. When that ends, the kernel releases every thread that it still traces,
/// whatever state that is in.
pub fn while_stopped<T: Send>(
    process: Pid,
    patience: Duration,
    work: impl FnOnce(&Stopped) -> Result<T> + Send,
) -> Result<T> {
    std::thread::scope(|scope| {
        let tracer =
            std::thread::Builder::new().spawn_scoped(scope, || work(&Stopped::new(process, patience)?))?;
        tracer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

impl Stopped {
    fn new(process: Pid, patience: Duration) -> Result<Self> {
        #[cfg(target_arch = "x86_64")]
        let waits = super::waits::Waits::of(process);
        let mut stopped = Self {
            threads: BTreeMap::new(),
            seized: Vec::new(),
            #[cfg(target_arch = "x86_64")]
            stub: super::stub::Place::default(),
        };
        let deadline = Instant::now() + patience;
        // A thread can start another until it has stopped, so this repeats until no new one turns up.
        loop {
            let known = stopped.seized.len();
            for thread in procfs::threads(process).into_iter().filter(|it| !stopped.threads.contains_key(it))
            {
                match Tracee::seize(thread) {
                    Ok(tracee) => stopped.seized.push(tracee),
                    Err(_) if Tracee(thread).has_ended() => {}
                    Err(error) => {
                        return Err(error).context("a debugger has it, or ptrace is not allowed here");
                    }
                }
            }
            let new = &stopped.seized[known..];
            if new.is_empty() {
                return Ok(stopped);
            }
            new.iter().for_each(|tracee| _ = tracee.interrupt());
            for &tracee in new {
                let stop = tracee.wait(deadline);
                stopped.threads.extend(stop.map(|stop| (tracee.0, stop)));
                #[cfg(target_arch = "x86_64")]
                if stop.is_some_and(|stop| stop != Stop::JobControl) {
                    super::resume::system_call(process, tracee, &stopped.stub, &waits);
                }
            }
            let has_stopped = |it: &Tracee| stopped.threads.contains_key(&it.0) || it.has_ended();
            ensure!(new.iter().all(has_stopped), "one of its threads did not stop");
        }
    }

    pub fn threads(&self) -> impl Iterator<Item = Tracee> {
        self.threads.keys().map(|&thread| Tracee(thread))
    }
}

impl Drop for Stopped {
    fn drop(&mut self) {
        self.seized.iter().for_each(|tracee| tracee.release());
    }
}
