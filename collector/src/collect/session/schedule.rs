//! When to take a snapshot of a running recording, and when to make a whole profile of it.
//!
//! `--every` asks for both at regular steps, SIGUSR1 at once, and a scraper through [`Requests`].

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use anyhow::Result;

use crate::collect::assemble::Draft;
use crate::support::io::{clock, interrupt};

/// If a snapshot or a profile is slow, the next one waits this many times as long, so that each takes at
/// most a quarter of the time.
const REST_PER_WORK: u32 = 3;

/// A profile of a recording that has not ended.
pub struct RunningProfile {
    pub draft: Draft,
    /// It has every event until this time on [the clock](clock).
    pub until: Duration,
    /// If SIGUSR1 asked for this profile: how long the recording had run by then.
    pub signalled: Option<Duration>,
}

/// Asks for a profile that is up to date, from any thread.
#[derive(Clone, Default)]
pub struct Requests(Arc<AtomicU64>);

impl Requests {
    /// Returns the time that the profile will reach.
    pub fn ask(&self) -> Duration {
        let now = clock::now();
        self.0.fetch_max(now.as_nanos() as u64, SeqCst);
        now
    }

    fn latest(&self) -> Duration {
        Duration::from_nanos(self.0.load(SeqCst))
    }
}

#[derive(Clone)]
pub struct Plan {
    /// How often to take a snapshot.
    pub every: Option<Duration>,
    /// Whether each of those snapshots also gives a profile.
    pub publishes_steps: bool,
    pub requests: Requests,
    pub publish: Arc<dyn Fn(RunningProfile) + Send + Sync>,
    /// Set by SIGUSR1.
    signal: Arc<AtomicBool>,
}

impl Plan {
    /// From now on SIGUSR1 asks for a snapshot.
    pub fn new(
        every: Option<Duration>,
        publishes_steps: bool,
        requests: Requests,
        publish: impl Fn(RunningProfile) + Send + Sync + 'static,
    ) -> Result<Self> {
        let signal = Arc::default();
        signal_hook::flag::register(signal_hook::consts::SIGUSR1, Arc::clone(&signal))?;
        Ok(Self { every, publishes_steps, requests, publish: Arc::new(publish), signal })
    }
}

/// A snapshot that is due.
#[derive(Clone, Copy)]
pub struct Due {
    pub since_start: Duration,
    pub is_signalled: bool,
    pub wants_profile: bool,
    /// The program may be ending, so that its figures are not those of its run.
    pub is_too_late: bool,
}

pub struct Schedule {
    pub plan: Plan,
    pub start: Duration,
    next_step: Duration,
    next_profile: Duration,
    /// The time until which the latest profile had every event.
    answered: Duration,
    /// When SIGUSR1 was noticed, until the events have caught up with it.
    signalled: Option<Duration>,
    has_ended: bool,
}

impl Schedule {
    pub fn new(plan: Plan) -> Self {
        let (start, zero) = (clock::now(), Duration::ZERO);
        let next_step = start.saturating_add(plan.every.unwrap_or(Duration::MAX));
        Self { plan, start, next_step, next_profile: zero, answered: zero, signalled: None, has_ended: false }
    }

    /// Says what is due, now that the events until `time` have been counted.
    pub fn due(&mut self, time: Duration) -> Option<Due> {
        if self.plan.signal.swap(false, SeqCst) {
            self.signalled = Some(clock::now());
        }
        let is_signalled = self.signalled.take_if(|at| *at <= time).is_some();
        let is_asked =
            (self.answered + Duration::from_nanos(1)..=time).contains(&self.plan.requests.latest());
        let is_too_late = interrupt::may_be_ending(time);
        let is_last = interrupt::is_due(time) && !std::mem::replace(&mut self.has_ended, true);
        let is_step = !is_too_late && self.plan.every.is_some() && (time >= self.next_step || is_last);
        let wants_profile =
            is_signalled || is_asked || is_step && self.plan.publishes_steps && time >= self.next_profile;
        if let Some(every) = self.plan.every.filter(|_| is_step) {
            let steps = time.saturating_sub(self.start).as_nanos() / every.as_nanos().max(1) + 1;
            self.next_step = self.start + Duration::from_nanos((steps * every.as_nanos()) as u64);
        }
        if wants_profile {
            self.answered = time;
        }
        let since_start = time.saturating_sub(self.start);
        (is_step || wants_profile).then_some(Due { since_start, is_signalled, wants_profile, is_too_late })
    }

    /// Says that a snapshot has kept the collector busy since `began`.
    pub fn delay_next_snapshot(&mut self, began: Duration) {
        self.next_step = self.next_step.max(end_of_rest(began));
    }

    /// Says that a profile has kept the collector busy since `began`.
    pub fn delay_next_profile(&mut self, began: Duration) {
        self.next_profile = self.next_profile.max(end_of_rest(began));
    }
}

fn end_of_rest(work_began: Duration) -> Duration {
    let now = clock::now();
    now + now.saturating_sub(work_began) * REST_PER_WORK
}
