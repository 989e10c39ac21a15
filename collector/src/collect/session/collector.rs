//! Takes a source's events to the ledger and to the analyses, and has the profile assembled.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};

use super::schedule::{Plan, RunningProfile, Schedule};
use crate::collect::analysis::guard::Checker;
use crate::collect::analysis::history::{HistoryRecorder, Sight};
use crate::collect::analysis::inspect::Inspector;
use crate::collect::analysis::reconcile::Reconciler;
use crate::collect::assemble::{self, Draft};
use crate::collect::attribute::{Books, OlderMappings};
use crate::collect::event::{Call, Notice, Op, Sink, ThreadId, Trace};
use crate::collect::source::builtin::{Setup, Step};
use crate::collect::symbolize::{Resolver, Shelf, Symbols};
use crate::profile::Source;
use crate::support::io::{clock, interrupt};
use crate::support::locked;

/// Counts events as they come. That needs a source which says who started each thread, so the events
/// of other sources first go through a [`Spool`](super::spool::Spool).
pub struct Collector<'a> {
    source: Source,
    pub(super) books: Books<'a>,
    shelf: Option<&'a Shelf>,
    /// It is there without `--guard` too, since any recording can prove some heap errors.
    checker: Checker,
    inspector: Option<Inspector>,
    history: HistoryRecorder,
    reconciler: Reconciler,
    schedule: Option<Schedule>,
}

impl<'a> Collector<'a> {
    /// `binary` stands in for the recording's executable.
    pub fn new(source: Source, symbols: &'a Symbols, binary: Option<PathBuf>) -> Self {
        Self::with(source, Resolver::new(symbols, binary), None)
    }

    /// A collector for one of many tests of a binary. It starts from what those before it have left in `shelf`.
    pub fn for_test(source: Source, symbols: &'a Symbols, shelf: &'a Shelf) -> Self {
        Self::with(source, Resolver::knowing(symbols, locked(shelf).pop().unwrap_or_default()), Some(shelf))
    }

    fn with(source: Source, resolver: Resolver<'a>, shelf: Option<&'a Shelf>) -> Self {
        let (checker, inspector, history, reconciler, schedule) = Default::default();
        Self { source, books: Books::new(resolver), shelf, checker, inspector, history, reconciler, schedule }
    }

    /// Says that `program` is a harness that runs one case, and that its entry is to be that case's.
    pub fn keep_to_case_of(&mut self, program: &Path) {
        self.books.attribution.keep_to_case_of(program);
    }

    /// Turns on the analysis that `setup` needs. In the foreground, it talks to the user as it goes.
    pub(super) fn prepare(&mut self, setup: Setup, is_foreground: bool) -> Result<()> {
        match setup {
            Setup::Exact | Setup::Sample(_) => {}
            Setup::Inspect { peak } => self.inspector = Some(Inspector::new(peak.is_some(), is_foreground)?),
            Setup::Guard { .. } => self.checker = Checker::for_guard(is_foreground),
        }
        Ok(())
    }

    /// Takes the snapshots that `plan` asks for. The recording's time starts now.
    pub(super) fn follow(&mut self, plan: Plan, sight: Sight) {
        (self.schedule, self.history.sight) = (Some(Schedule::new(plan)), sight);
    }

    /// Says that the recorded process was running before the recording began.
    pub(super) fn attach_to(&mut self, pid: u32) {
        self.history = HistoryRecorder::attached_to(pid);
        self.books.older_mappings = OlderMappings::of(pid);
        self.books.ledger.has_cold_caches = true;
    }

    /// Takes a last snapshot of a process that runs on after the recording.
    pub(super) fn detach(&mut self, trace: &Trace, time: Duration) {
        self.count_last_touches(trace, time);
        if let Some(schedule) = &self.schedule {
            let since_start = time.saturating_sub(schedule.start);
            self.history.add_moment(trace, &mut self.books, &mut self.reconciler, since_start, false);
        }
    }

    /// Call it when a process will not get to report the pages that it has touched.
    fn count_last_touches(&mut self, trace: &Trace, time: Duration) {
        let start = self.schedule.as_ref().map_or(time, |schedule| schedule.start);
        self.history.count_touches(trace, &mut self.books, time.saturating_sub(start));
    }

    /// Lets the analyses act on what the builtin recorder has read so far.
    pub(super) fn attend(&mut self, trace: &Trace) -> Step {
        self.checker.announce(trace, &mut self.books.resolver);
        self.inspector.as_mut().map_or(Step::Rest, |inspector| inspector.attend(trace, &mut self.books))
    }

    pub fn finish(self, trace: &Trace) -> Draft {
        let Self { source, mut books, shelf, checker, inspector, history, reconciler, .. } = self;
        let inspected = inspector.map(|inspector| inspector.finish(&books.ledger));
        let errors = checker.finish(trace, &mut books);
        let Books { mut resolver, mut attribution, ledger, .. } = books;
        attribution.add_silent_programs(trace, &mut resolver);
        let statements = ledger.finish(|thread| attribution.account_of(trace, thread));

        let mut entries = assemble::entries(statements, trace, &attribution, &mut resolver);
        history.add_to(&mut entries);
        reconciler.add_to(&mut entries);
        inspected.into_iter().for_each(|results| results.add_to(&mut entries, trace, &mut resolver));
        errors.add_to(&mut entries, trace, &mut resolver);
        let draft = Draft::new(entries, source, trace, &resolver);
        if let Some(shelf) = shelf {
            let known = resolver.into_known();
            locked(shelf).push(known);
        }
        draft
    }

    /// The profile until now. It has the heap scans so far, and no heap errors, which are judged at the end.
    fn so_far(&mut self, trace: &Trace) -> Draft {
        let Books { resolver, attribution, ledger, .. } = &mut self.books;
        let statements = ledger.so_far(|thread| attribution.account_of(trace, thread));
        let mut entries = assemble::entries(statements, trace, attribution, resolver);
        self.history.add_to(&mut entries);
        self.reconciler.add_to(&mut entries);
        self.inspector.iter().for_each(|inspector| inspector.add_scans_to(&mut entries, trace, resolver));
        Draft::new(entries, self.source, trace, resolver)
    }
}

impl Sink for Collector<'_> {
    #[inline(never)]
    fn events(&mut self, trace: &Trace, thread: ThreadId, ops: &[Op]) -> Result<()> {
        match &mut self.inspector {
            Some(inspector) => ops.iter().for_each(|&op| inspector.count(trace, &mut self.books, thread, op)),
            None => self.books.count(trace, thread, ops),
        }
        if matches!(ops.last(), Some(Op::ThreadEnd)) {
            self.reconciler.end_thread(trace, thread);
        }
        Ok(())
    }

    #[inline(always)]
    fn calls(
        &mut self,
        trace: &Trace,
        thread: ThreadId,
        calls: &mut (impl Iterator<Item = Call> + Clone),
    ) -> Result<()> {
        if self.inspector.is_some() {
            return calls.try_for_each(|call| self.call_in_general_form(trace, thread, call));
        }
        self.books.count_calls(trace, thread, calls);
        Ok(())
    }

    #[inline(always)]
    fn call(&mut self, trace: &Trace, thread: ThreadId, call: Call) -> Result<()> {
        if self.inspector.is_some() {
            return self.call_in_general_form(trace, thread, call);
        }
        self.books.count_call(trace, thread, call);
        Ok(())
    }

    fn notice(&mut self, trace: &Trace, thread: ThreadId, notice: Notice) -> Result<()> {
        let ledger = &mut self.books.ledger;
        match notice {
            Notice::Release(release) if self.history.is_attached => {
                self.books.note_release(trace, thread, release)
            }
            // Figures are net of older blocks only after an attach, whose profile says so.
            Notice::Release(_) => {}
            Notice::Footprint(report, stack) => self.reconciler.take(trace, ledger, thread, report, stack),
            Notice::Guard(report, stack) => self.checker.take(trace, ledger, thread, report, stack),
            Notice::Inspection(inspection) => {
                let inspector =
                    self.inspector.as_mut().context("a program reported for --inspect unasked")?;
                inspector.take(trace, ledger, thread, inspection);
            }
        }
        Ok(())
    }

    fn caught_up(&mut self, trace: &Trace, time: Duration) {
        if interrupt::requested() {
            self.count_last_touches(trace, time);
        }
        let Some(mut schedule) = self.schedule.take() else { return };
        if let Some(due) = schedule.due(time) {
            let began = clock::now();
            if !due.is_too_late {
                let Self { history, books, reconciler, .. } = self;
                history.add_moment(trace, books, reconciler, due.since_start, due.is_signalled);
            }
            schedule.delay_next_snapshot(began);
            if due.wants_profile {
                let (began, mut draft) = (clock::now(), self.so_far(trace));
                draft.profile.recording.warnings.insert(format!(
                    "the recording was still going on after {:.1}s, so `leaked` is what was held then",
                    due.since_start.as_secs_f64()
                ));
                let signalled = due.is_signalled.then_some(due.since_start);
                (schedule.plan.publish)(RunningProfile { draft, until: time, signalled });
                schedule.delay_next_profile(began);
            }
        }
        self.schedule = Some(schedule);
    }
}
