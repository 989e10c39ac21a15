//! When a program is stopped for a scan: where one of its threads has paused, and on demand.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rustc_hash::FxHashMap;

use super::censuses::Censuses;
use super::findings::{Findings, Scanned};
use super::freeze::Frozen;
use super::heap::Heap;
use super::scan::{Program, Scan, Scanner};
use crate::collect::attribute::Books;
use crate::collect::event::inspect::{Pause, Progress};
use crate::collect::event::{ProcessId, ThreadId, Trace};
use crate::collect::ledger::AccountId;
use crate::collect::source::builtin::Step;
use crate::profile::{Moment, Snapshot};
use crate::support::io::{interrupt, terminal};
use crate::support::procfs::AddressSpace;

/// A program that is stopped inside `realloc` cannot be scanned. It is let run for a moment, this many times at most.
const MAX_TRIES: u32 = 200;
const BETWEEN_TRIES: Duration = Duration::from_millis(1);

/// A thread that waits to be resumed.
pub struct Paused {
    pub heap: ProcessId,
    pub thread: ThreadId,
    pub ticket: u32,
    pub reason: Pause,
    pub time: Progress,
}

/// A scan that is due.
struct Stop {
    heap: ProcessId,
    at: Moment,
    /// `None` for a scan on demand.
    paused: Option<Paused>,
    tries: u32,
    frozen: Option<(AddressSpace, Frozen)>,
}

pub struct Stops {
    pub paused: VecDeque<Paused>,
    pub censuses: Censuses,
    /// The program is no test, so no second run will stop it at its peak.
    is_only_run: bool,
    /// Whether the wanted pause is the one at the peak, or those at the ends of threads and programs.
    is_for_peak: bool,
    start: Instant,
    /// Set by SIGUSR1.
    is_asked: Arc<AtomicBool>,
    /// SIGUSR1 came before the streams were last read, so every program that ran then is known.
    was_asked: bool,
    /// After Ctrl-C the program may be killed, which leaves no moment for a scan at its end.
    scans_on_interrupt: bool,
    waiting: VecDeque<Stop>,
    scanner: Scanner,
}

impl Stops {
    pub fn new(is_for_peak: bool, is_foreground: bool) -> Result<Self> {
        let (paused, is_asked, was_asked, waiting, scanner, censuses) = Default::default();
        if is_foreground {
            signal_hook::flag::register(signal_hook::consts::SIGUSR1, Arc::clone(&is_asked))?;
        }
        let (start, scans_on_interrupt, is_only_run) = (Instant::now(), is_foreground, is_foreground);
        Ok(Self {
            paused,
            censuses,
            is_only_run,
            is_for_peak,
            start,
            is_asked,
            was_asked,
            scans_on_interrupt,
            waiting,
            scanner,
        })
    }

    pub fn attend(
        &mut self,
        trace: &Trace,
        books: &mut Books,
        heaps: &BTreeMap<ProcessId, Heap>,
        accounts: &mut FxHashMap<AccountId, Findings>,
    ) -> Step {
        let stop = |heap, at, paused| Stop { heap, at, paused, tries: 0, frozen: None };
        if !self.was_asked && self.is_asked.swap(false, Relaxed) {
            self.was_asked = true;
            return Step::ReadOn;
        }
        let is_interrupted = interrupt::requested() && std::mem::take(&mut self.scans_on_interrupt);
        if std::mem::take(&mut self.was_asked) || is_interrupted {
            let at = Moment::Milliseconds(self.start.elapsed().as_millis() as u64);
            let running = heaps.iter().filter(|(_, heap)| heap.identity.open().is_ok());
            self.waiting.extend(running.map(|(&heap, _)| stop(heap, at, None)));
        }
        while let Some(paused) = self.paused.pop_front() {
            let Some(heap) = heaps.get(&paused.heap) else { return Step::Resume(paused.ticket) };
            let at = match (paused.reason, self.is_for_peak) {
                (Pause::BeforePeak | Pause::Peak, true) => Some(Moment::Peak),
                (Pause::ThreadEnd | Pause::Exit | Pause::Return, false) => Some(Moment::End),
                (Pause::Exit | Pause::Return, true) => {
                    self.censuses.note_exit(paused.heap, heap);
                    None
                }
                (Pause::Window, _) => {
                    heap.watcher.iter().for_each(|watcher| _ = watcher.seen().end_window());
                    None
                }
                (Pause::BeforePeak | Pause::Peak, false) | (Pause::ThreadEnd, true) => None,
            };
            let Some(at) = at else { return Step::Resume(paused.ticket) };
            self.waiting.push_back(stop(paused.heap, at, Some(paused)));
        }
        let Some(mut stop) = self.waiting.pop_front() else { return Step::Rest };
        let mut accounts =
            Vec::from_iter(accounts.iter_mut().filter(|(id, it)| stop.is_for(trace, books, **id, it)));
        let heap = &heaps[&stop.heap];
        match (self.scan(&mut stop, heap, &mut accounts, trace, books), stop.at) {
            (Ok(false), _) => {
                self.waiting.push_front(stop);
                return Step::ReadOn;
            }
            // A scan that SIGUSR1 asked for is announced later, when its profile has been written.
            (Ok(true), Moment::Milliseconds(time)) if interrupt::requested() => terminal::say(format_args!(
                "scanned the heap; see `alloc-flame why PROFILE --at {time}ms` afterwards"
            )),
            (Ok(true), _) => {}
            (Err(_), Moment::Milliseconds(_)) if interrupt::requested() => {}
            (Err(error), Moment::Milliseconds(_)) => {
                terminal::warn(format_args!("cannot scan the heap: {error:#}"))
            }
            (Err(error), _) => {
                let obstacle = format!("its heap could not be scanned ({error:#})");
                accounts.iter_mut().for_each(|(_, findings)| findings.obstacle = Some(obstacle.clone()));
            }
        }
        let Some(paused) = stop.paused else { return Step::ReadOn };
        if stop.at == Moment::End {
            accounts.into_iter().for_each(|(_, findings)| findings.end = Some(paused.time));
        }
        Step::Resume(paused.ticket)
    }

    /// Scans the heap for these accounts. Returns false if the streams must first be read again.
    fn scan(
        &mut self,
        stop: &mut Stop,
        heap: &Heap,
        accounts: &mut [(&AccountId, &mut Findings)],
        trace: &Trace,
        books: &mut Books,
    ) -> Result<bool> {
        ensure!(!heap.has_foreign_blocks, "its allocator is not libc's malloc");
        // A program that runs on may hold more by now than its streams have said.
        let stands_still = stop.paused.is_some() || stop.frozen.is_some();
        let reason = stop.paused.as_ref().map(|paused| paused.reason);
        let has_mappings = books.ledger.mapped_by(heap.process).next().is_some();
        if stands_still && !has_mappings && accounts.iter().all(|(_, findings)| findings.live_blocks == 0) {
            let nothing = Scanned { snapshot: Snapshot::empty(stop.at), places: Vec::new() };
            let scanned = accounts.iter_mut().filter(|_| reason != Some(Pause::BeforePeak));
            scanned.for_each(|(_, findings)| findings.scans.push(nothing.clone()));
            return Ok(true);
        }
        let Some((space, frozen)) = stop.frozen.take() else {
            stop.frozen = Some((heap.identity.open()?, Frozen::new(heap.identity.pid)?));
            return Ok(false);
        };
        if !heap.moving.is_empty() {
            drop(frozen);
            stop.tries += 1;
            ensure!(stop.tries < MAX_TRIES, "it was always inside realloc");
            std::thread::sleep(BETWEEN_TRIES);
            return Ok(false);
        }

        let mut seen = heap.watcher.as_ref().map(|watcher| watcher.seen());
        seen.iter_mut().for_each(|seen| _ = seen.end_window());
        let finished =
            stop.paused.as_ref().filter(|it| matches!(it.reason, Pause::ThreadEnd | Pause::Return));
        let finished = finished.and_then(|paused| trace.thread(paused.thread).tid);
        let program = Program { trace, heap, space: &space, frozen: &frozen, finished };
        let Self { censuses, scanner, .. } = self;
        let census = match reason {
            Some(Pause::BeforePeak) => {
                return censuses.take_before_peak(stop.heap, scanner, &program, books).map(|()| true);
            }
            Some(Pause::Peak) => censuses.take_at_peak(stop.heap, scanner, &program, books),
            Some(Pause::Exit | Pause::Return) if self.is_only_run => {
                censuses.take_at_end(scanner, &program, books)
            }
            _ => Ok(()),
        };
        let scan = census.and_then(|()| Scan::new(scanner, &program, books, stop.at == Moment::End));
        seen.into_iter().for_each(|seen| seen.forget_touches());
        // If the program was killed during the scan, its memory read as if it held no pointers.
        ensure!(heap.identity.matches(&space), "it ended meanwhile");
        drop(frozen);

        let holders = scan?.into_holders();
        for (account, findings) in accounts {
            if stop.at == Moment::End {
                holders.settle(&books.ledger, **account, findings);
            }
            findings.scans.push(holders.snapshot(trace, books, **account, stop.at));
        }
        Ok(true)
    }
}

impl Stop {
    /// A scan at a thread's end is for that thread's test. Any other is for all open accounts of the program.
    fn is_for(&self, trace: &Trace, books: &Books, account: AccountId, findings: &Findings) -> bool {
        let ended = self.paused.as_ref().filter(|paused| paused.reason == Pause::ThreadEnd);
        let is_its_test = |ended: &Paused| {
            books.ledger.is_closed(account)
                && books.attribution.account_of(trace, ended.thread) == Some(account)
        };
        findings.heap == self.heap && findings.end.is_none() && ended.is_none_or(is_its_test)
    }
}
