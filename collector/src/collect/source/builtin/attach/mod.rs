//! Puts the shim into a process that is already running, and takes it out of use again.
//!
//! The process's `files` and their `imports` are read while it runs. It is then stopped once. The shim's `image` is copied into it, a
//! thread pays the shim a `visit`, and the `patches` that this has prepared are written. The loader takes no part, so
//! no lock of the process's is needed, and the process need not be able to read any file of ours.
//!
//! The shim records only once the shared memory says that a collector reads it. Until then, and again from the
//! moment that the collector ends, each patch just passes its calls on.

mod files;
mod image;
mod imports;
mod patches;
mod refusals;
mod visit;

use std::fs::File;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use super::memory::{self, DeathNotice, Memory};
use super::recording::{Attend, PAUSE, Recording};
use super::setup::Setup;
use crate::collect::event::sample::Interval;
use crate::collect::event::{Process, Sink, Trace};
use crate::collect::source::held_files::HeldFiles;
use crate::collect::source::wire::attach::{Obstacle, Reply, Request, SYSTEM_CALLS};
use crate::support::elf::LoadedFile;
use crate::support::procfs::{self, AddressSpace, Pid};
use crate::support::ptrace::{Stopped, while_stopped};
use files::Files;
use image::Image;
use patches::Patches;

/// The process stands still while its last thread is awaited, so a slow one is left alone and tried again.
const STOP_PATIENCE: Duration = Duration::from_millis(250);
/// How long to keep trying while the process is in a state that does not suit.
const ATTACH_PATIENCE: Duration = Duration::from_secs(5);
const DETACH_PATIENCE: Duration = Duration::from_secs(2);
/// The pause before each new try is twice that before the last.
const FIRST_PAUSE: Duration = Duration::from_millis(1);
/// Each look at the streams starts with cold caches, and takes the processor from a program that may be in production.
const LONGEST_PAUSE: Duration = Duration::from_millis(100);
const IS_TAKEN: &str = "another alloc-flame is recording it; end that first";

/// A process that can be attached to, as far as that can be told without stopping it.
pub struct Target {
    pid: Pid,
    files: Files,
    /// Keeps other collectors away.
    _lock: File,
}

/// What came of one stop of the process.
enum Try<T> {
    Done(T),
    /// This is the reason to give if it never succeeds.
    Again(anyhow::Error),
}

/// What the attach has made in the process.
struct Installed {
    image: Image,
    patches: Patches,
    process: Process,
    shared: File,
}

/// Stops the process until `work` is done.
fn keep_trying<T>(patience: Duration, mut work: impl FnMut() -> Result<Try<T>>) -> Result<T> {
    let (since, mut pause) = (Instant::now(), FIRST_PAUSE);
    loop {
        match work()? {
            Try::Done(outcome) => return Ok(outcome),
            Try::Again(reason) if since.elapsed() > patience => return Err(reason),
            Try::Again(_) => std::thread::sleep(pause),
        }
        pause = (2 * pause).min(patience / 10);
    }
}

/// A process that cannot be stopped now may well be a moment later.
fn try_stopped<T: Send>(pid: Pid, work: impl FnOnce(&Stopped) -> Result<Try<T>> + Send) -> Result<Try<T>> {
    ensure!(procfs::start_time(pid).is_some(), "it has ended");
    while_stopped(pid, STOP_PATIENCE, |stopped| Ok(work(stopped)))
        .unwrap_or_else(|error| Ok(Try::Again(error)))
}

impl Target {
    pub fn new(pid: Pid) -> Result<Self> {
        refusals::check_right_to_trace(pid)?;
        let lock = File::open(procfs::folder(pid))?;
        lock.try_lock().ok().context(IS_TAKEN)?;
        Ok(Self { pid, files: Files::of(pid)?, _lock: lock })
    }

    /// The executable and the libraries, without those of the system.
    pub fn own_files(&self) -> impl Iterator<Item = &LoadedFile> {
        self.files.own()
    }

    /// Records until `is_over`, or until the process ends or becomes another program. `on_start` is called as the
    /// recording begins. A snapshot or the end may be late by `precision`. Returns the time at which it ended too.
    pub fn record<S: Sink>(
        mut self,
        sample: Option<Interval>,
        precision: Duration,
        sink: &mut S,
        attend: Attend<S>,
        on_start: impl FnOnce(&mut S, &mut Trace),
        is_over: impl Fn() -> bool,
    ) -> Result<(Trace, Duration)> {
        let Installed { image, patches, process, shared } = keep_trying(ATTACH_PATIENCE, || {
            if !self.files.are_loaded_in(self.pid) {
                self.files = Files::of(self.pid)?;
            }
            try_stopped(self.pid, |stopped| self.install(stopped, sample))
        })?;
        let recorded = (|| {
            let (memory, space) =
                (Memory::in_file(shared, memory::best_clock())?, AddressSpace::open(self.pid)?);
            let _notice = DeathNotice::arrange(&memory.header().collector);
            let mut recording = Recording::new(&memory, sample.map_or(Setup::Exact, Setup::Sample), sink);
            recording.pause = precision.clamp(PAUSE, LONGEST_PAUSE);
            recording.reader.processes.attached = Some(process);
            recording.reader.decoder.held = HeldFiles::of_attached(self.pid, &self.files.all);
            memory.header().is_closed.store(0, SeqCst);
            on_start(recording.reader.sink, &mut recording.reader.trace);
            // A writer that has dropped an event of an exact recording may have stopped for good.
            let has_broken_off = || sample.is_none() && memory.header().drops.load(Relaxed) != 0;
            let is_gone = || space.word_at(image.start).is_none();
            recording.follow(|| is_over() || has_broken_off() || is_gone(), attend)?;
            if !recording.is_given_up {
                recording.round()?;
                recording.count_losses();
            }
            let mut trace = recording.reader.trace;
            // A process that is ending has no memory any more, but it is listed until the kernel has freed that.
            let is_ending = || procfs::maps(self.pid).is_ok_and(|mappings| mappings.is_empty());
            if is_gone() && !is_ending() && procfs::start_time(self.pid).is_some() {
                trace.warnings.insert("the recording ended when the process ran another program".into());
            }
            anyhow::Ok((trace, recording.read_until))
        })();

        // A child that was forked meanwhile has the patches too.
        let family = [self.pid].into_iter().chain(procfs::descendants(self.pid));
        let patched = family.filter(|&pid| AddressSpace::open(pid).is_ok_and(|space| image.is_in(&space)));
        let problems = Vec::from_iter(patched.filter_map(|pid| {
            let error = uninstall(pid, &image, &patches).err().filter(|_| procfs::start_time(pid).is_some())?;
            Some(format!(
                "process {pid} keeps the recorder's patches, which only pass each call on: {error}; attach again to remove them"
            ))
        }));
        let (mut trace, end) = recorded?;
        trace.warnings.extend(problems);
        self.files.note_later_libraries(self.pid, &mut trace);
        Ok((trace, end))
    }

    fn install(&self, stopped: &Stopped, sample: Option<Interval>) -> Result<Try<Installed>> {
        refusals::check_limits(self.pid)?;
        stopped.check_borrowing(SYSTEM_CALLS)?;
        if !self.files.are_loaded_in(self.pid) {
            return Ok(Try::Again(anyhow::anyhow!("it keeps loading and unloading libraries")));
        }
        let Some(mut thread) = stopped.borrow() else {
            return Ok(Try::Again(anyhow::anyhow!("none of its threads can be borrowed")));
        };
        let image = Image::find_or_load(&mut thread, &self.files)?;
        let start = Request::Record { sample_bytes: sample.map_or(0, Interval::bytes), seed: 0 };
        let (replies, shared) =
            visit::pay(self.pid, &mut thread, &image, Some((start, &self.files.requests)))?;
        drop(thread);
        match replies.last() {
            Some(Reply::Done) => {}
            Some(Reply::Refused(Obstacle::Busy)) => {
                return Ok(Try::Again(anyhow::anyhow!(
                    "one of its threads is still inside an earlier recording"
                )));
            }
            Some(Reply::Refused(Obstacle::Taken)) => {
                bail!(IS_TAKEN)
            }
            Some(Reply::Refused(Obstacle::Unpatchable)) => bail!(
                "its C library cannot be patched, as when another tracer has probes there, or it may not map code"
            ),
            Some(Reply::Refused(Obstacle::NoSharedMemory)) => {
                bail!("it has no descriptor or memory to spare")
            }
            _ => bail!("the recorder could not start in it"),
        }
        let shared =
            shared.context("its shared memory cannot be opened; run as root, or as the process's user")?;
        let patches = Patches::new(&self.files, &replies);
        let watches_mappings = patches.write(stopped)?;
        let process = Process { watches_mappings, ..self.files.describe(&replies) };
        Ok(Try::Done(Installed { image, patches, process, shared }))
    }
}

/// Takes the patches out, and has the shim free the recording's memory. The shim itself stays, since a thread may be
/// inside it, and serves the next attach.
fn uninstall(pid: Pid, image: &Image, patches: &Patches) -> Result<()> {
    let mut is_restored = false;
    let outcome = keep_trying(DETACH_PATIENCE, || {
        try_stopped(pid, |stopped| {
            if !AddressSpace::open(pid).is_ok_and(|space| image.is_in(&space)) {
                return Ok(Try::Done(()));
            }
            patches.remove(stopped)?;
            is_restored = true;
            stopped.check_borrowing(SYSTEM_CALLS)?;
            let replies =
                stopped.borrow().map(|mut thread| visit::pay(pid, &mut thread, image, None)).transpose()?;
            let is_busy = replies.is_none_or(|(replies, _)| replies == [Reply::Refused(Obstacle::Busy)]);
            Ok(if is_busy { Try::Again(anyhow::anyhow!("it is busy")) } else { Try::Done(()) })
        })
    });
    // Memory that is not freed now is freed by the next attach.
    if is_restored { Ok(()) } else { outcome }
}
