//! Seeing in which windows of the run each followed block is touched.
//!
//! The processor marks each page that any code or system call reads or writes. At the end of a window
//! this reads the marks, and has the kernel clear them. The shim pauses at the operations that end
//! windows. While the program makes none, a thread of the collector ends windows by the clock.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::identity::Identity;
use super::marks::Marks;
use super::windows::{End, Life};
use crate::collect::event::inspect::{Progress, SLOT_ADDRESSES};
use crate::support::io::clock::now;
use crate::support::procfs::AddressSpace;

/// The clock ends windows once the program has made no operation for this long.
const QUIET_AFTER: Duration = Duration::from_millis(10);
const SHORTEST_WINDOW: Duration = Duration::from_millis(2);
/// A window lasts at least the run so far divided by this, so their number grows with the run's logarithm.
const WINDOWS_PER_RUN: u32 = 64;
/// A touch between reading the marks and clearing them is missed, so a window lasts at least this many
/// times as long as that work.
const WINDOW_PER_WORK: u32 = 20;

/// The processor time that this thread has used.
fn time_worked() -> Duration {
    rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

#[derive(Default)]
pub struct Seen {
    pub ends: Vec<End>,
    /// Keyed by the block's address. The shim does not use an address again within a short time.
    pub lives: FxHashMap<u64, Life>,
    /// The program's files in `/proc`. They are closed once it has ended.
    files: Option<(Identity, AddressSpace, Marks)>,
}

impl Seen {
    /// Notes which blocks were touched, and starts the next window. `None` once the program has ended.
    pub fn end_window(&mut self) -> Option<()> {
        self.end(None)
    }

    /// `quiet_since` is given if the clock ends the window.
    fn end(&mut self, quiet_since: Option<Duration>) -> Option<()> {
        let (identity, space, marks) = self.files.take()?;
        let mut mappings = space.mappings(SLOT_ADDRESSES.end).ok()?;
        mappings.retain(|mapping| SLOT_ADDRESSES.contains(&mapping.addresses.start));
        if mappings.iter().any(|mapping| mapping.was_touched) {
            marks.clear(&space).ok()?;
        }
        let at = Progress { time: now(), operations: identity.operations(&space)? };
        identity.matches(&space).then_some(())?;
        for mapping in mappings {
            let life =
                self.lives.entry(mapping.addresses.start).or_insert_with(|| Life::new(self.ends.len()));
            if !life.is_there_before(self.ends.len()) {
                *life = Life::new(self.ends.len());
            }
            life.note(self.ends.len(), mapping.was_touched);
        }
        let start = self.ends.last().map_or(Duration::ZERO, |end| end.at.time);
        self.ends.push(End { at, quiet: quiet_since.map(|since| at.time.saturating_sub(since.max(start))) });
        self.files = Some((identity, space, marks));
        Some(())
    }

    /// Ends a window if the program has been quiet for long enough. `latest` is when it was last seen not to be.
    fn look(&mut self, latest: &mut Progress) -> Option<()> {
        let (identity, space, _) = self.files.as_ref()?;
        let present = Progress { time: now(), operations: identity.operations(space)? };
        if present.operations != latest.operations || identity.waits_for_collector(space) {
            *latest = present;
        }
        if present.time < latest.time + QUIET_AFTER { Some(()) } else { self.end(Some(latest.time)) }
    }

    /// Clears the marks that a scan has left. It reads every block, and that must not count as a use.
    pub fn forget_touches(&self) {
        let _ = self.files.as_ref().map(|(_, space, marks)| marks.clear(space));
    }
}

/// The watching thread stops when this is dropped.
pub struct Watcher {
    seen: Arc<Mutex<Seen>>,
    _stop: Sender<()>,
}

impl Watcher {
    pub fn start(identity: Identity) -> Option<Self> {
        let files = Some((identity, identity.open().ok()?, Marks::open(identity.pid).ok()?));
        let (seen, (stop, stopped)) =
            (Arc::new(Mutex::new(Seen { files, ..Seen::default() })), mpsc::channel());
        let watcher = Self { seen: Arc::clone(&seen), _stop: stop };
        let watch = move || {
            let (start, mut window) = (now(), SHORTEST_WINDOW);
            let mut latest = Progress { time: start, operations: 0 };
            while stopped.recv_timeout(window) == Err(RecvTimeoutError::Timeout) {
                let before = time_worked();
                if seen.lock().unwrap_or_else(PoisonError::into_inner).look(&mut latest).is_none() {
                    return;
                }
                let by_work = time_worked().saturating_sub(before) * WINDOW_PER_WORK;
                window = SHORTEST_WINDOW.max(by_work).max(now().saturating_sub(start) / WINDOWS_PER_RUN);
            }
        };
        std::thread::Builder::new().stack_size(super::THREAD_STACK_BYTES).spawn(watch).ok()?;
        Some(watcher)
    }

    /// No window ends while this is held.
    pub fn seen(&self) -> MutexGuard<'_, Seen> {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
