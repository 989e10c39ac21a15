//! The moment or window of time that a report is about.

use std::time::Duration;

use anyhow::{Result, bail, ensure};

use crate::profile::{Metric, Profile, Window};
use crate::support::text::time;

pub const NO_HISTORY: &str =
    "the profile has no history; record it with `alloc-flame collect --every TIME`, for longer than that";

/// The bounds that the reader gave, as times since the recording's start.
#[derive(Clone, Copy, Debug, Default)]
pub struct Period {
    pub from: Option<Duration>,
    pub to: Option<Duration>,
}

impl Period {
    pub fn check_order(self) -> Result<()> {
        ensure!(self.from.zip(self.to).is_none_or(|(from, to)| from < to), "--from must come before --to");
        Ok(())
    }

    /// Cuts the profile down to the recorded moments that are nearest to this period, and returns those.
    /// A period with no bounds leaves the profile as it is.
    pub(super) fn cut(self, profile: &mut Profile, metric: Metric) -> Result<Option<Window>> {
        let [from, to] =
            [self.from, self.to].map(|it| it.map(|it| u64::try_from(it.as_millis()).unwrap_or(u64::MAX)));
        if from.is_none() && to.is_none() {
            return Ok(None);
        }
        ensure!(
            matches!(metric, Metric::Calls | Metric::Bytes | Metric::Reallocs) || metric.needs_history(),
            "`{}` is known only for the whole run; with a time, use `--metric` live, growth, calls, bytes or reallocs",
            metric.name()
        );
        let histories = profile.tests.iter().filter_map(|test| test.history.as_ref());
        let Some(longest) = histories.max_by_key(|history| history.end()) else { bail!(NO_HISTORY) };
        // Calls count to the last moment. Only what is held stops before the program's ending.
        let end = longest.end();
        let to = to.or((!metric.needs_history()).then_some(end));
        let window = longest.nearest(from, to);
        // The program may have run for up to one step after the last moment, so such a time is accepted.
        let step = longest.times.windows(2).map(|pair| pair[1] - pair[0]).max().unwrap_or(0);
        ensure!(
            from.is_none_or(|from| from < end) && to.is_none_or(|to| to <= end.saturating_add(step)),
            "the history ends at {}; give an earlier time",
            time(end)
        );
        self.check_order()?;
        for test in profile.tests.iter_mut().filter(|test| test.coverage.calls) {
            test.keep_between(from, to);
        }
        Ok(Some(Window { from: from.map_or(0, |_| window.from), ..window }))
    }
}
