//! When a running recording is looked at, and who gets the profiles that are made meanwhile.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use anyhow::Result;

use super::collected::Collected;
use super::history::Sight;
use crate::support::io::{clock, interrupt};

/// After a look, or a profile, the next waits this many times as long as that took.
const REST_PER_WORK: u32 = 3;

/// A profile of a recording that goes on.
pub struct Interim {
    pub collected: Collected,
    /// It has every event until this time on [the clock](clock).
    pub until: Duration,
    /// The time since the start, if SIGUSR1 asked for it.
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
    /// How often to look.
    pub every: Option<Duration>,
    /// Whether each such look gives a profile.
    pub publishes_steps: bool,
    pub requests: Requests,
    pub publish: Arc<dyn Fn(Interim) + Send + Sync>,
    /// Set by SIGUSR1.
    signal: Arc<AtomicBool>,
}

impl Plan {
    /// From now on SIGUSR1 asks for a snapshot.
    pub fn new(
        every: Option<Duration>,
        publishes_steps: bool,
        requests: Requests,
        publish: impl Fn(Interim) + Send + Sync + 'static,
    ) -> Result<Self> {
        let signal = Arc::default();
        signal_hook::flag::register(signal_hook::consts::SIGUSR1, Arc::clone(&signal))?;
        Ok(Self { every, publishes_steps, requests, publish: Arc::new(publish), signal })
    }
}

/// What is to be done now.
#[derive(Clone, Copy)]
pub struct Look {
    pub since_start: Duration,
    pub is_signalled: bool,
    pub is_published: bool,
    /// The program may be ending, so that its figures are not those of its run.
    pub is_too_late: bool,
}

pub struct Watch {
    pub plan: Plan,
    pub sight: Sight,
    pub start: Duration,
    next_step: Duration,
    next_profile: Duration,
    /// The time that the last profile reached.
    answered: Duration,
    /// The time that a signal was seen at, until it is answered.
    signalled: Option<Duration>,
    has_ended: bool,
}

impl Watch {
    pub fn new(plan: Plan, sight: Sight) -> Self {
        let (start, zero) = (clock::now(), Duration::ZERO);
        let next_step = start.saturating_add(plan.every.unwrap_or(Duration::MAX));
        Self {
            plan,
            sight,
            start,
            next_step,
            next_profile: zero,
            answered: zero,
            signalled: None,
            has_ended: false,
        }
    }

    /// `time` is how far the events reach.
    pub fn due(&mut self, time: Duration) -> Option<Look> {
        if self.plan.signal.swap(false, SeqCst) {
            self.signalled = Some(clock::now());
        }
        let is_signalled = self.signalled.take_if(|at| *at <= time).is_some();
        let is_asked =
            (self.answered + Duration::from_nanos(1)..=time).contains(&self.plan.requests.latest());
        let is_too_late = interrupt::may_be_ending(time);
        let is_last = interrupt::is_due(time) && !std::mem::replace(&mut self.has_ended, true);
        let is_step = !is_too_late && self.plan.every.is_some() && (time >= self.next_step || is_last);
        let is_published =
            is_signalled || is_asked || is_step && self.plan.publishes_steps && time >= self.next_profile;
        if let Some(every) = self.plan.every.filter(|_| is_step) {
            let steps = time.saturating_sub(self.start).as_nanos() / every.as_nanos().max(1) + 1;
            self.next_step = self.start + Duration::from_nanos((steps * every.as_nanos()) as u64);
        }
        if is_published {
            self.answered = time;
        }
        let since_start = time.saturating_sub(self.start);
        (is_step || is_published).then_some(Look { since_start, is_signalled, is_published, is_too_late })
    }

    /// A look, or else a profile, has kept the collector from the events since `began`.
    pub fn rest_after(&mut self, began: Duration, was_profile: bool) {
        let (now, next) =
            (clock::now(), if was_profile { &mut self.next_profile } else { &mut self.next_step });
        *next = (*next).max(now + now.saturating_sub(began) * REST_PER_WORK);
    }
}
