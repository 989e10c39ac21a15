//! A test's figures within a window of its history.

use super::{Coverage, Note, Point, Series, Site, Test, Window};

impl Site {
    pub fn live(&self) -> u64 {
        self.series.as_deref().map_or(0, Series::live)
    }

    /// Net bytes per second.
    pub fn rate(&self) -> i64 {
        self.series.as_deref().map_or(0, Series::rate)
    }
}

impl Test {
    /// Sets the moments that `live` and `growth` are read at to those nearest to `from` and `to`.
    pub fn look_at(&mut self, from: Option<u64>, to: Option<u64>) -> Option<Window> {
        let history = self.history.as_mut()?;
        history.window = history.nearest(from, to);
        let of_sites = self.sites.iter_mut().filter_map(|site| site.series.as_deref_mut());
        of_sites.chain([&mut history.older_freed]).for_each(|series| series.window = history.window);
        Some(history.window)
    }

    pub fn live_at(&self, time: u64) -> u64 {
        let series = self.sites.iter().filter_map(|site| site.series.as_deref());
        series.map(|series| series.at(time).live).fold(0, u64::saturating_add)
    }

    /// Net bytes per second, over all its sites and the blocks from before an attach.
    pub fn rate(&self) -> Option<i64> {
        let history = self.history.as_ref().filter(|_| self.coverage.calls && self.coverage.history)?;
        let gain: i128 = self.sites.iter().filter_map(|site| site.series.as_deref()).map(Series::gain).sum();
        Some(history.window.rate(gain - history.older_freed.gain()))
    }

    /// Keeps only the calls between `from`, or else the start, and `to`. Figures that a history does not
    /// record, such as frees, become unknown.
    pub fn keep_between(&mut self, from: Option<u64>, to: Option<u64>) {
        let Some(window) = self.look_at(from, to) else {
            return self
                .make_unknown([Note::remark("It has no history, so no window of time can be picked.")]);
        };
        let start = from.map_or(0, |_| window.from);
        self.coverage = Coverage { frees: false, contents: false, uses: false, ..self.coverage };
        (self.timeline, self.runs) = (None, None);
        self.sites.iter_mut().for_each(|site| site.keep_between(start, window.to));
    }
}

impl Site {
    /// Replaces the site's figures by what its series says of the calls between two times.
    fn keep_between(&mut self, from: u64, to: u64) {
        let Self { stack, type_, sizes, library, once, series, sampled, .. } = std::mem::take(self);
        let Point { allocations, reallocations, bytes, .. } =
            series.as_ref().map(|series| series.at(to).since(series.at(from))).unwrap_or_default();
        let calls = allocations.saturating_add(reallocations);
        let sampled = sampled.map(|all| Box::new(all.of_part(calls, reallocations, bytes)));
        let counts = Self { allocations, reallocations, bytes, ..Self::default() };
        *self = Self { stack, type_, sizes, library, once, series, sampled, ..counts };
    }
}
