//! Looking at a recording while it goes on.

use std::time::Duration;

use super::Collector;
use super::event::Trace;
use super::history::{Chronicle, Sight};
use super::ledger::AccountId;
use super::symbolize::Resolver;
use super::watch::{Interim, Plan, Watch};
use crate::profile::{Source, Test};
use crate::support::io::clock;

impl Collector<'_> {
    /// The recording's time starts now.
    pub(super) fn watch(&mut self, plan: Plan, source: Source, sight: Sight) {
        self.watch = Some((Watch::new(plan, sight), source));
    }

    /// For a process that is already running.
    pub(super) fn attach_to(&mut self, pid: u32) {
        self.chronicle = Chronicle::attached_to(pid);
    }

    /// Notes a last moment, of a process that runs on.
    pub(super) fn detach(&mut self, trace: &Trace, time: Duration) {
        if let Some((watch, _)) = &self.watch {
            let millis = time.saturating_sub(watch.start).as_millis() as u64;
            self.chronicle.note(trace, &self.ledger, millis, false, watch.sight);
        }
    }

    /// Does what is due, with the events until `time`. `add` is as for [`Self::finish_with`].
    pub(super) fn look(
        &mut self,
        trace: &Trace,
        time: Duration,
        add: impl FnMut(&mut Test, AccountId, &mut Resolver),
    ) {
        let Some((mut watch, source)) = self.watch.take() else { return };
        if let Some(look) = watch.due(time) {
            let (began, millis) = (clock::now(), look.since_start.as_millis() as u64);
            if !look.is_too_late {
                self.chronicle.note(trace, &self.ledger, millis, look.is_signalled, watch.sight);
            }
            watch.rest_after(began, false);
            if look.is_published {
                let (began, mut collected) = (clock::now(), self.so_far(trace, source, add));
                collected.profile.recording.warnings.insert(format!(
                    "the recording was still going on after {:.1}s, so `leaked` is what was held then",
                    look.since_start.as_secs_f64()
                ));
                let signalled = look.is_signalled.then_some(look.since_start);
                (watch.plan.publish)(Interim { collected, until: time, signalled });
                watch.rest_after(began, true);
            }
        }
        self.watch = Some((watch, source));
    }
}
