//! A ranking with its total, so that each row has a share: of the whole suite, and of an average test.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::{Ranked, bears_on, rank_rows};
use crate::profile::{LIFETIME_BUCKETS, Metric, Site};
use crate::report::select::{Grouper, SelectedTest, TestSites};

/// A few tests dominate if this many of them at most, and at most one in [`TESTS_PER_DOMINANT`], make
/// [`DOMINANT_SHARE`] of the total.
const MOST_DOMINANT: usize = 10;
const TESTS_PER_DOMINANT: usize = 3;
const DOMINANT_SHARE: f64 = 0.8;

/// What a row knows besides its figure.
#[derive(Default)]
pub struct Details<'t> {
    /// Each test's label, and what it has added to the figure.
    by_test: Vec<(&'t str, u64)>,
    pub blocks: u64,
    /// The smallest and largest size that was asked for.
    pub sizes: Option<(u64, u64)>,
    /// The blocks and bytes of the stacks whose sizes are known.
    sized: (u64, u64),
    is_resized: bool,
    /// As in [`Site::lifetimes`]. `None` unless every call and every free is known.
    pub lifetimes: Option<[u64; LIFETIME_BUCKETS]>,
    pub leaked_blocks: u64,
}

impl<'t> Details<'t> {
    pub(super) fn add(&mut self, test: &TestSites<'t>, site: &Site, value: u64) {
        let (label, coverage) = (&*test.test.label, test.test.coverage);
        match self.by_test.last_mut() {
            Some((last, sum)) if std::ptr::eq(*last, label) => *sum = sum.saturating_add(value),
            _ => self.by_test.push((label, value)),
        }
        self.blocks = self.blocks.saturating_add(site.blocks());
        if let Some((least, most)) = site.sizes.filter(|_| coverage.sizes) {
            self.sizes = Some(self.sizes.map_or((least, most), |own| (own.0.min(least), own.1.max(most))));
            self.sized =
                (self.sized.0.saturating_add(site.blocks()), self.sized.1.saturating_add(site.bytes));
            self.is_resized |= site.reallocations > 0;
        }
        if Metric::Temporary.is_known(coverage) {
            let sums = self.lifetimes.get_or_insert_default().iter_mut().chain([&mut self.leaked_blocks]);
            let more = site.lifetimes.into_iter().chain([site.leaked_blocks]);
            sums.zip(more).for_each(|(sum, more)| *sum = sum.saturating_add(more));
        }
    }

    /// `None` if the row reallocates, since its bytes are then not the sizes of its own blocks.
    pub fn mean_bytes(&self) -> Option<u64> {
        self.sized.1.checked_div(self.sized.0).filter(|_| !self.is_resized)
    }
}

impl<'t> Ranked<'t> {
    pub fn details(&self) -> Option<&Details<'t>> {
        self.details.as_deref()
    }

    fn by_test(&self) -> &[(&'t str, u64)] {
        self.details().map_or(&[], |details| &details.by_test)
    }
}

pub struct Ranking<'t> {
    pub rows: Vec<Ranked<'t>>,
    /// All selected calls as one row, with each stack in it once. `None` if they have no figure.
    pub total: Option<Ranked<'t>>,
    /// What each test has added to the total, by its label. Those that added nothing are left out.
    test_totals: FxHashMap<&'t str, u64>,
}

impl<'t> Ranking<'t> {
    pub fn new(grouper: &Grouper<'t>, tests: &[&'t SelectedTest<'t>], metric: Metric) -> Self {
        let rank = |is_one_site| {
            let group = |&test| grouper.group_some(test, |site| bears_on(metric, site), is_one_site);
            rank_rows(tests.iter().map(group), metric, true)
        };
        let (rows, total) = (rank(false), rank(true).pop());
        let test_totals = total.iter().flat_map(Ranked::by_test).copied().filter(|it| it.1 > 0).collect();
        Self { rows, total, test_totals }
    }

    /// The row's share of the total, from 0 to 1. Growth has none, since some sites shrink.
    pub fn share(&self, row: &Ranked) -> Option<f64> {
        let total = self.total.as_ref().filter(|total| total.value > 0 && total.metric != Metric::Growth)?;
        Some(row.value as f64 / total.value as f64)
    }

    /// The mean of the row's shares of the tests, in which a small test weighs as much as a large one.
    pub fn mean_share(&self, row: &Ranked) -> Option<f64> {
        let share = |(label, value): &(&str, u64)| Some(*value as f64 / *self.test_totals.get(label)? as f64);
        self.share(row)
            .map(|_| row.by_test().iter().filter_map(share).sum::<f64>() / self.test_totals.len() as f64)
    }

    pub fn weigh_tests_equally(&mut self) {
        let mut rows = std::mem::take(&mut self.rows);
        // Floats that are not negative are in the order of their bits.
        rows.sort_by_cached_key(|row| Reverse(self.mean_share(row).unwrap_or(0.0).abs().to_bits()));
        self.rows = rows;
    }

    /// The few tests that make most of the total, heaviest first, and their share of it. Peaks do not add up,
    /// so no test dominates those.
    pub fn dominant_tests(&self) -> Option<(Vec<&'t str>, f64)> {
        let total =
            self.total.as_ref().filter(|it| it.metric != Metric::Peak && !it.metric.needs_history())?;
        let mut tests = total.by_test().to_vec();
        tests.sort_by_key(|&(_, value)| Reverse(value));
        let share =
            |count: usize| tests[..count].iter().map(|it| it.1 as f64).sum::<f64>() / total.value as f64;
        let most = MOST_DOMINANT.min(self.test_totals.len() / TESTS_PER_DOMINANT);
        let least = (1..=most).find(|&count| share(count) >= DOMINANT_SHARE)?;
        // Further tests of the same weight belong to them.
        let count = (least..most).find(|&count| tests[count].1 < tests[least - 1].1 / 2).unwrap_or(most);
        Some((tests[..count].iter().map(|it| it.0).collect(), share(count)))
    }
}
