//! The loop that runs beside the command: it samples, answers ptrace, and relays signals.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use libc::c_int;

use super::group_signals::GroupSignals;
use super::launch::{self, Job};
use super::peaks::{self, MaxRss, Measurements};
use super::process_tree::ProcessTree;
use super::ptrace::{self, Event, Notification};
use super::report::MemoryReport;
use super::series::Series;
use super::signals::{self, BlockedSignals, Signal};
use crate::support::io::terminal;
use crate::support::procfs::{self, Pid};

/// How long descendants get to handle Ctrl-Z before we stop too, and can no longer pass it on.
const STOP_GRACE: Duration = Duration::from_millis(50);
/// How long we try to detach from the processes that outlive the command.
const RELEASE_TIMEOUT: Duration = Duration::from_secs(5);
/// How many ptrace events are handled before the clock and the signals are checked again.
const BATCH: usize = 64;
/// Samples are spaced by at least this multiple of the time that one takes, to bound their share of a core.
const SAMPLING_SLOWDOWN: u32 = 5;

struct Supervisor<'a> {
    job: &'a Job,
    root: Pid,
    traced: bool,
    started: Instant,
    seen: Measurements,
    status: Option<ExitStatus>,
    stopped_since: Option<Instant>,
    /// A job control signal that will stop us too, once the command has stopped.
    stop_request: Option<c_int>,
    /// The latest signal that we passed on to end the command.
    end_request: Option<c_int>,
    group_signals: GroupSignals,
}

pub fn run(job: &Job) -> Result<MemoryReport> {
    let blocked = BlockedSignals::block();
    let (max_rss, started) = (MaxRss::new(), Instant::now());
    let mut child = launch::start(job, &blocked)?;
    let (tree, series, untraced) = (ProcessTree::new(child.pid), Series::default(), child.untraced.take());
    let traced = untraced.is_none();
    if !traced {
        child.check_started(job)?;
    }
    let mut supervisor = Supervisor {
        job,
        root: child.pid,
        traced,
        started,
        seen: Measurements { tree, max_rss, series, untraced, had_children: false },
        status: None,
        stopped_since: None,
        stop_request: None,
        end_request: None,
        group_signals: GroupSignals::default(),
    };
    let status = supervisor.watch(&blocked)?;
    let seconds = supervisor.seconds();
    supervisor.release(status);
    child.check_started(job)?;
    Ok(peaks::report(job, supervisor.seen, status, seconds))
}

impl Supervisor<'_> {
    fn seconds(&self) -> f64 {
        self.started.elapsed().as_micros() as f64 / 1e6
    }

    fn watch(&mut self, blocked: &BlockedSignals) -> Result<ExitStatus> {
        let (mut next_sample, mut is_busy) = (Instant::now(), false);
        loop {
            let now = Instant::now();
            if now >= next_sample {
                self.sample();
                next_sample = now + self.job.interval.max(now.elapsed() * SAMPLING_SLOWDOWN);
            }
            let stop_at = self.stop_request.and(self.stopped_since).map(|since| since + STOP_GRACE);
            if stop_at.is_some_and(|at| now >= at)
                && let Some(signal) = self.stop_request.take()
            {
                blocked.stop_self(signal);
            }
            let wake_at = if is_busy { now } else { stop_at.map_or(next_sample, |at| at.min(next_sample)) };
            let signal = blocked.next(wake_at.saturating_duration_since(Instant::now()));
            is_busy = self.handle_events()?;
            if let Some(status) = self.status {
                return Ok(status);
            }
            if let Some(signal) = signal {
                self.relay(signal);
            }
        }
    }

    fn sample(&mut self) {
        if !self.traced {
            self.seen.tree.discover();
        }
        if let Some(memory) = self.seen.tree.sample(self.job.children) {
            self.seen.series.push(self.seconds(), memory);
        }
    }

    /// Handles a batch of events, and returns whether more may be waiting.
    fn handle_events(&mut self) -> Result<bool> {
        for _ in 0..BATCH {
            let Some(task) = ptrace::pending(self.traced).context("cannot wait for the command")? else {
                return Ok(false);
            };
            if task == self.root {
                self.seen.had_children = !procfs::has_reaped_no_child(task);
            }
            let Some(notification) = ptrace::take(task, self.traced) else { continue };
            let event = self.handle(task, notification);
            if self.traced {
                ptrace::resume(task, event);
            }
            if self.status.is_some() {
                break;
            }
        }
        Ok(true)
    }

    /// Returns the event to resume the task from, which differs if a duplicate signal is dropped.
    fn handle(&mut self, task: Pid, Notification { event, max_rss_bytes }: Notification) -> Event {
        let in_root = task == self.root || self.seen.tree.register(task) == Some(self.root);
        match event {
            Event::Ended(status) => {
                self.seen.tree.forget(task);
                if task == self.root {
                    self.status = Some(status);
                    if !self.seen.tree.own().read_at_exit {
                        self.seen.max_rss.note(max_rss_bytes, self.seen.had_children);
                    }
                }
            }
            Event::Exiting => {
                if self.seen.tree.own().threads.iter().eq([&task]) {
                    self.sample();
                }
                self.seen.tree.note_exit(task);
            }
            Event::Exec => {
                if ptrace::withholds_set_user_id(task) {
                    terminal::warn("a set-user-ID program gets no privileges under ptrace; add --no-ptrace");
                }
                let is_first_exec = self.seen.tree.note_exec(task);
                if in_root && is_first_exec {
                    self.sample();
                } else if in_root {
                    self.seen.max_rss.note(max_rss_bytes, self.seen.had_children);
                }
            }
            Event::Spawned { is_vfork: false } => {
                if let Some(new) = ptrace::spawned(task) {
                    self.seen.tree.count_memory_of(new);
                }
            }
            Event::Signalled(number) if in_root => {
                let sender = ptrace::sender(task);
                if sender.is_some() && !self.group_signals.must_deliver(Signal { number, sender }) {
                    return Event::Running;
                }
            }
            Event::Stopped if in_root => self.stopped_since = Some(Instant::now()),
            Event::Running if in_root => self.stopped_since = None,
            _ => {}
        }
        event
    }

    /// Passes a signal on to the command, unless the command got it too.
    fn relay(&mut self, signal: Signal) {
        let number = signal.number;
        if number == libc::SIGCHLD {
            return;
        } else if signals::STOPPING.contains(&number) {
            self.stop_request = Some(number);
        } else if number == libc::SIGCONT {
            self.stop_request = None;
        }
        let command_has_it = match signal.sender {
            None => number != libc::SIGALRM && !(number == libc::SIGHUP && signals::leads_session()),
            Some(sender) => self.seen.tree.contains(sender) || !self.group_signals.must_relay(signal),
        };
        if command_has_it {
            return;
        }
        if !self.traced {
            // The children cannot be found once their parent is gone.
            self.seen.tree.discover();
        }
        signals::send(self.root, number);
        if signals::ENDING.contains(&number) {
            self.end_request = Some(number);
            // A stopped command would not act on the signal until it is continued.
            signals::send(self.root, libc::SIGCONT);
        }
    }

    /// Detaches from the processes that outlive the command. If we were told to terminate, they get SIGTERM.
    fn release(&mut self, status: ExitStatus) {
        // Sampling forgets the processes that have ended, whose ids may be reused.
        self.seen.tree.sample(false);
        // A program may take SIGHUP for "reload", and end much later for reasons of its own.
        if self.end_request.is_some_and(|signal| signal == libc::SIGTERM || status.signal() == Some(signal)) {
            for process in self.seen.tree.living_descendants() {
                signals::send(process, libc::SIGTERM);
                signals::send(process, libc::SIGCONT);
            }
        }
        if self.traced {
            self.seen.tree.tasks().for_each(ptrace::interrupt);
            let deadline = Instant::now() + RELEASE_TIMEOUT;
            while let Ok(pending) = ptrace::pending(true)
                && Instant::now() < deadline
            {
                match pending.and_then(|task| Some((task, ptrace::take(task, true)?))) {
                    Some((task, notification)) => ptrace::detach(task, notification.event),
                    None => std::thread::sleep(Duration::from_millis(1)),
                }
            }
        }
    }
}
