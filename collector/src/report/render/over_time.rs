//! What a request's tests say about time.

use std::cmp::Reverse;

use super::Request;
use crate::profile::{History, Metric};
use crate::report::select::{SelectedTest, growth};
use crate::support::text::printable;

const MOST_OVERVIEWS: usize = 3;

impl<'a> Request<'a> {
    /// The longest history among the tests. The histories of one recording share their times.
    pub fn history(&self) -> Option<&'a History> {
        self.tests.iter().filter_map(|test| test.history.as_ref()).max_by_key(|history| history.end())
    }

    /// `growth between 4.0s and 8.0s`, or only the metric's name.
    pub fn ranked_by(&self) -> String {
        let when = self.history().and_then(|history| growth::when(history, self.metric));
        format!("{}{}", self.metric.name(), when.map(|when| format!(" {when}")).unwrap_or_default())
    }

    /// The moment or window that a graph shows, for its subtitle.
    pub fn graph_time(&self) -> Option<String> {
        let when = growth::when(self.history()?, self.metric)?;
        let net = self.tests.iter().filter_map(|test| test.rate()).fold(0, i64::saturating_add);
        let net = format!("; with the stacks that shrink, {} net", growth::rate(net));
        Some(if self.metric == Metric::Growth { when + &net } else { when })
    }

    /// One line on growth and resident memory for each of the largest programs that were running at the
    /// window's end.
    pub fn overviews(&self) -> Vec<String> {
        let resident = |test: &SelectedTest| Some(test.history.as_ref()?.resident()?.total);
        let mut tests: Vec<_> =
            self.tests.iter().copied().filter(|it| self.tests.len() == 1 || resident(it).is_some()).collect();
        tests.sort_by_key(|test| Reverse(resident(test)));
        let overview =
            |it: &SelectedTest| Some(format!("{}: {}", printable(&it.label), growth::overview(it)?));
        tests.into_iter().filter_map(overview).take(MOST_OVERVIEWS).collect()
    }
}
