//! When a program is stopped for a scan: where one of its threads has paused, and on demand.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::Purpose;
use super::findings::Scanned;
use super::freeze::Frozen;
use super::inspector::{Inspector, Paused};
use super::scan::{Program, Scan, Scanner};
use crate::collect::event::Trace;
use crate::collect::event::inspect::Pause;
use crate::collect::ledger::AccountId;
use crate::collect::source::builtin::Step;
use crate::profile::{Moment, Snapshot};
use crate::support::io::{interrupt, terminal};
use crate::support::procfs::AddressSpace;

/// How often a program that was stopped inside `realloc` is let run for a moment.
const MAX_TRIES: u32 = 200;
const BETWEEN_TRIES: Duration = Duration::from_millis(1);

struct Stop {
    heap: usize,
    at: Moment,
    paused: Option<Paused>,
    tries: u32,
    frozen: Option<(AddressSpace, Frozen)>,
}

pub struct Stops {
    start: Instant,
    is_asked: Arc<AtomicBool>,
    /// SIGUSR1 came before the streams were last read, so every program that ran then is known.
    was_asked: bool,
    /// The program may be about to be killed, which leaves no moment for a scan at its end.
    scans_on_interrupt: bool,
    waiting: VecDeque<Stop>,
    scanner: Scanner,
}

impl Stops {
    pub fn new(takes_signal: bool) -> Result<Self> {
        let is_asked = Arc::default();
        if takes_signal {
            signal_hook::flag::register(signal_hook::consts::SIGUSR1, Arc::clone(&is_asked))?;
        }
        Ok(Self {
            start: Instant::now(),
            is_asked,
            was_asked: false,
            scans_on_interrupt: takes_signal,
            waiting: VecDeque::new(),
            scanner: Scanner::default(),
        })
    }

    /// Call it when the streams have been read, and again for as long as it asks for something.
    pub fn attend(&mut self, inspector: &mut Inspector, trace: &Trace) -> Step {
        let stop = |heap, at, paused| Stop { heap, at, paused, tries: 0, frozen: None };
        if !self.was_asked && self.is_asked.swap(false, Relaxed) {
            self.was_asked = true;
            return Step::ReadOn;
        }
        let is_interrupted = interrupt::requested() && std::mem::take(&mut self.scans_on_interrupt);
        if std::mem::take(&mut self.was_asked) || is_interrupted {
            let at = Moment::Milliseconds(self.start.elapsed().as_millis() as u64);
            let running = inspector.heaps.iter().enumerate().filter(|(_, it)| it.identity.open().is_ok());
            self.waiting.extend(running.map(|(heap, _)| stop(heap, at, None)));
        }
        while let Some(paused) = inspector.paused.pop_front() {
            let at = if paused.reason == Pause::Peak { Moment::Peak } else { Moment::End };
            let is_wanted = (at == Moment::Peak) == (inspector.purpose != Purpose::Figures);
            let Some(heap) = paused.heap.filter(|_| is_wanted) else { return Step::Resume(paused.ticket) };
            self.waiting.push_back(stop(heap, at, Some(paused)));
        }
        let Some(mut stop) = self.waiting.pop_front() else { return Step::Rest };
        let accounts = stop.accounts(inspector, trace);
        match self.advance(&mut stop, &accounts, inspector, trace) {
            Ok(false) => {
                self.waiting.push_front(stop);
                return Step::ReadOn;
            }
            Ok(true) => {
                // A scan that SIGUSR1 asked for is announced with its snapshot.
                if let Moment::Milliseconds(time) = stop.at
                    && interrupt::requested()
                {
                    terminal::say(format_args!(
                        "scanned the heap; see `alloc-flame why PROFILE --at {time}ms` afterwards"
                    ));
                }
            }
            Err(_) if stop.paused.is_none() && interrupt::requested() => {}
            Err(error) if stop.paused.is_none() => {
                terminal::warn(format_args!("cannot scan the heap: {error:#}"))
            }
            Err(error) => inspector.accounts.iter_mut().filter(|it| accounts.contains(it.0)).for_each(
                |(_, findings)| {
                    findings.obstacle = Some(format!("its heap could not be scanned ({error:#})"))
                },
            ),
        }
        let Some(paused) = stop.paused else { return Step::ReadOn };
        let ended =
            inspector.accounts.iter_mut().filter(|it| stop.at == Moment::End && accounts.contains(it.0));
        ended.for_each(|(_, findings)| findings.end = Some(paused.time));
        Step::Resume(paused.ticket)
    }

    /// Returns false if the streams must be read first.
    fn advance(
        &mut self,
        stop: &mut Stop,
        accounts: &[AccountId],
        inspector: &mut Inspector,
        trace: &Trace,
    ) -> Result<bool> {
        let Inspector { collector, heaps, accounts: findings, .. } = inspector;
        let heap = &heaps[stop.heap];
        anyhow::ensure!(!heap.has_foreign_blocks, "its allocator is not libc's malloc");
        // A program that runs on may hold more by now than its streams have said.
        let stands_still = stop.paused.is_some() || stop.frozen.is_some();
        if stands_still && accounts.iter().all(|account| findings[account].live_blocks == 0) {
            for (_, findings) in findings.iter_mut().filter(|it| accounts.contains(it.0)) {
                findings.scans.push(Scanned { snapshot: Snapshot::empty(stop.at), places: Vec::new() });
            }
            return Ok(true);
        }
        let Some((space, frozen)) = stop.frozen.take() else {
            stop.frozen = Some((heap.identity.open()?, Frozen::new(heap.identity.pid)?));
            return Ok(false);
        };
        if !heap.moving.is_empty() {
            drop(frozen);
            stop.tries += 1;
            anyhow::ensure!(stop.tries < MAX_TRIES, "it was always inside realloc");
            std::thread::sleep(BETWEEN_TRIES);
            return Ok(false);
        }

        let mut seen = heap.watcher.as_ref().map(|watcher| watcher.seen());
        seen.iter_mut().for_each(|seen| _ = seen.end_window());
        let finished =
            stop.paused.as_ref().filter(|it| matches!(it.reason, Pause::ThreadEnd | Pause::Return));
        let finished = finished.and_then(|paused| trace.thread(paused.thread).tid);
        let program = Program { trace, heap, space: &space, frozen: &frozen, finished };
        let scan = Scan::new(&mut self.scanner, &program, collector, stop.at == Moment::End);
        seen.into_iter().for_each(|seen| seen.forget_touches());
        // A program that was killed meanwhile reads as one without pointers.
        anyhow::ensure!(heap.identity.matches(&space), "it ended meanwhile");
        drop(frozen);

        let scan = scan?.into_holders();
        for (&account, findings) in findings.iter_mut().filter(|it| accounts.contains(it.0)) {
            if stop.at == Moment::End {
                scan.settle(&collector.ledger, account, findings);
            }
            findings.scans.push(scan.snapshot(trace, collector, account, stop.at));
        }
        Ok(true)
    }
}

impl Stop {
    /// Those that the scan is for.
    fn accounts(&self, inspector: &Inspector, trace: &Trace) -> Vec<AccountId> {
        let (ledger, attribution) = (&inspector.collector.ledger, &inspector.collector.attribution);
        let ended = self.paused.as_ref().filter(|paused| paused.reason == Pause::ThreadEnd);
        let is_wanted = |account: &AccountId| {
            ended.is_none_or(|it| {
                ledger.is_closed(*account) && attribution.account_of(trace, it.thread) == Some(*account)
            })
        };
        let open = inspector.accounts.iter().filter(|(_, it)| it.heap == self.heap && it.end.is_none());
        open.map(|(&account, _)| account).filter(is_wanted).collect()
    }
}
