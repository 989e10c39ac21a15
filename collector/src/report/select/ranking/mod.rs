//! The one ranking of call sites, in one test or across several.

mod one_time;
mod shares;
#[cfg(test)]
mod tests;

use std::borrow::Borrow;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use one_time::OneTimeWork;
pub use shares::{Details, Ranking};

use super::growth::{self, is_active};
use super::{CallSite, Grouper, Part, SelectedTest, TestSites, Types, estimates};
use crate::profile::{Inspected, Metric, Series, Site, Uncertainty};
use crate::support::text::grouped;

/// One row of a ranking: a call site with its figure for one metric.
pub struct Ranked<'t> {
    pub site: Rc<CallSite>,
    metric: Metric,
    /// The sum over the tests, with one-time work in it once. Peaks do not add up, so for `peak` it is the largest, and the types, regions
    /// and margin are those of that test. For a site that shrinks, `growth` is 0: see [`Self::figure`].
    pub value: u64,
    /// The label and value of each test that reaches the site, heaviest first.
    pub tests: SmallVec<[(&'t str, u64); 1]>,
    pub types: Types<'t>,
    /// The part of `value` that falls in each innermost region.
    regions: BTreeMap<Arc<str>, u64>,
    pub is_estimated: bool,
    /// Some of its calls are not one-time work.
    pub recurs: bool,
    uncertainty: Option<Uncertainty>,
    /// The site's history, summed over the tests. It is empty unless the metric is `live` or `growth`.
    pub series: Series,
    inspected: Option<Box<Inspected>>,
    one_time: OneTimeWork<'t>,
    /// Only the rows of a [`Ranking`] have these.
    details: Option<Box<Details<'t>>>,
}

/// Whether a stack bears on a ranking by `metric`. One whose figure is 0 does for some metrics: advice must
/// also know of the blocks that waste nothing, and a trend of those that are gone.
fn bears_on(metric: Metric, site: &Site) -> bool {
    metric.needs_inspection() || metric.needs_history() || metric.of(site) > 0
}

impl<'t> Ranked<'t> {
    fn new(site: &Rc<CallSite>, metric: Metric, has_details: bool) -> Self {
        let (value, tests, types, regions, is_estimated, recurs, uncertainty, series, inspected) =
            Default::default();
        let site = Rc::clone(site);
        Self {
            site,
            metric,
            value,
            tests,
            types,
            regions,
            is_estimated,
            recurs,
            uncertainty,
            series,
            inspected,
            one_time: OneTimeWork::default(),
            details: has_details.then(Box::default),
        }
    }

    /// The figure to show. It equals `value`, except that growth can be negative.
    pub fn figure(&self) -> i128 {
        if self.metric == Metric::Growth { self.series.rate().into() } else { self.value.into() }
    }

    /// The figure alone, as in `1,200` or `+1.0 MB/s`.
    pub fn bare_text(&self) -> String {
        if self.metric == Metric::Growth { growth::rate(self.series.rate()) } else { grouped(self.value) }
    }

    /// The figure with its doubt, as in `~1,200` or `~1,200 ± 300`.
    pub fn text(&self) -> String {
        estimates::with_doubt(self.bare_text(), self.is_estimated, self.margin(), self.metric)
    }

    /// How far the figure may be off. `None` unless it is sampled.
    pub fn margin(&self) -> Option<u64> {
        self.uncertainty.map(Uncertainty::margin)
    }

    /// The name and share of each region, heaviest first.
    pub fn regions(&self) -> Vec<(&str, u64)> {
        let mut regions: Vec<_> = self.regions.iter().map(|(name, &value)| (&**name, value)).collect();
        regions.sort_by_key(|&(_, value)| Reverse(value));
        regions
    }

    /// The site's figures of `--inspect`. They are whole only if the metric is one of those.
    pub fn inspected(&self) -> Inspected {
        self.inspected.as_deref().copied().unwrap_or_default()
    }

    /// The pieces of one-time work in `value`, each with its type and figure. A piece has the same number in
    /// every test.
    pub fn one_time_work(&self) -> impl Iterator<Item = (usize, Option<&'t str>, u64)> {
        self.one_time.pieces()
    }

    /// What the ranking sorts by. Sampled growth goes by the low end of its margin, because a large cache
    /// can seem to grow by chance.
    fn weight(&self) -> (Option<i64>, u64, i64, u64) {
        if !self.metric.needs_history() {
            return (None, self.value, 0, 0);
        }
        let least_rate = self.series.least_rate().filter(|_| self.metric == Metric::Growth);
        (least_rate, self.value, self.series.rate(), self.series.live())
    }

    /// Adds the site's stacks in one more test.
    fn add<'p>(&mut self, test: &TestSites<'t>, parts: impl Iterator<Item = &'p Part<'t>> + Clone)
    where
        't: 'p,
    {
        let metric = self.metric;
        let (mut value, mut series) = (0_u64, Series::default());
        for Part { figures, .. } in parts.clone() {
            value = value.saturating_add(metric.of(figures));
            figures.series.iter().filter(|_| metric.needs_history()).for_each(|own| series.absorb(own));
            figures.inspected.iter().for_each(|own| self.inspected.get_or_insert_default().absorb(own));
            self.recurs |= !figures.once;
            self.is_estimated |= metric.is_estimated(figures);
        }
        if metric.needs_history() {
            self.series.absorb(&series);
        }
        // Growth is net, so the stacks that shrink count against those that grow.
        let net_growth = |series: &Series| (metric == Metric::Growth).then(|| series.rate().max(0) as u64);
        let value = net_growth(&series).unwrap_or(value);
        if value > 0 || metric == Metric::Growth && is_active(&series) {
            self.tests.push((&test.test.label, value));
        }
        let is_peak = metric == Metric::Peak;
        self.details.iter_mut().filter(|_| is_peak).for_each(|details| {
            parts.clone().for_each(|part| details.add(test, part.figures, metric.of(part.figures)));
        });
        if is_peak {
            if value <= self.value {
                return;
            }
            (self.value, self.types, self.regions, self.uncertainty) = Default::default();
        }
        let uncertainties = parts.clone().filter_map(|part| metric.uncertainty(part.figures));
        self.uncertainty = uncertainties.chain(self.uncertainty).reduce(Uncertainty::and);
        if let Some(history) = test.test.history.as_ref().filter(|_| metric == Metric::Growth) {
            let trend = growth::trend(&self.series, &history.times);
            self.types.go_by_live_bytes =
                self.series.rate() <= 0 || trend.is_some_and(|trend| trend != growth::Trend::Growth);
        }
        self.one_time.start_test();
        for part in parts {
            let value = match test
                .one_time_number(part.figures)
                .filter(|_| !is_peak && !metric.needs_history())
            {
                Some(work) => self.one_time.count(work, part.type_.map(|it| &**it), metric.of(part.figures)),
                None => metric.of(part.figures),
            };
            self.value = self.value.saturating_add(value);
            self.types.add(part, metric, value);
            if let Some(region) = part.region.filter(|_| !test.are_regions && value > 0) {
                let share = self.regions.entry(Arc::clone(region)).or_default();
                *share = share.saturating_add(value);
            }
            let is_repeat = part.figures.once && value == 0;
            self.details
                .iter_mut()
                .filter(|_| !is_peak && !is_repeat)
                .for_each(|it| it.add(test, part.figures, value));
        }
        self.value = net_growth(&self.series).unwrap_or(self.value);
    }
}

/// Ranks the call sites of `tests`, heaviest first. Equal ones are in the order of their keys. A test that
/// does not know the metric adds nothing. All must come from one [`Grouper`].
pub fn rank<'t>(tests: impl IntoIterator<Item: Borrow<TestSites<'t>>>, metric: Metric) -> Vec<Ranked<'t>> {
    rank_rows(tests, metric, false)
}

fn rank_rows<'t>(
    tests: impl IntoIterator<Item: Borrow<TestSites<'t>>>,
    metric: Metric,
    has_details: bool,
) -> Vec<Ranked<'t>> {
    let (mut sites, mut positions) = (Vec::<Ranked>::new(), FxHashMap::default());
    for test in tests.into_iter().filter(|test| metric.is_known(test.borrow().test.coverage)) {
        // Only the rows of earlier tests can be met again, so a ranking of one test needs no map.
        positions.extend((positions.len()..sites.len()).map(|at| (Rc::as_ptr(&sites[at].site.key), at)));
        if sites.is_empty() {
            sites.reserve(test.borrow().sites().count());
        }
        for parts in test.borrow().sites() {
            let parts = parts.iter().filter(|part| bears_on(metric, part.figures));
            let Some(Part { site, .. }) = parts.clone().next() else { continue };
            let at = positions.get(&Rc::as_ptr(&site.key)).copied().unwrap_or(sites.len());
            if at == sites.len() {
                sites.push(Ranked::new(site, metric, has_details));
            }
            sites[at].add(test.borrow(), parts);
        }
    }
    sites.retain(|site| !site.tests.is_empty());
    sites.iter_mut().for_each(|site| site.tests.sort_by_key(|&(_, value)| Reverse(value)));
    // One test's rows are in the order of their keys already.
    if !positions.is_empty() {
        sites.sort_by_cached_key(|site| Rc::clone(&site.site.key));
    }
    sites.sort_by_cached_key(|site| Reverse(site.weight()));
    sites
}

impl<'t> Grouper<'t> {
    /// Groups and ranks in one go, for a report that needs only one metric.
    pub fn rank(
        &self,
        tests: impl IntoIterator<Item = &'t SelectedTest<'t>>,
        metric: Metric,
    ) -> Vec<Ranked<'t>> {
        let group = |test| self.group_some(test, |site| bears_on(metric, site), false);
        rank(tests.into_iter().map(group), metric)
    }
}

/// Puts rows of equal weight in the order of their functions' names, as the text reports list them.
pub fn break_ties_by_function(sites: &mut [Ranked]) {
    sites.sort_by_cached_key(|row| {
        (Reverse(row.weight()), row.site.function.clone(), row.site.key.location())
    });
}
