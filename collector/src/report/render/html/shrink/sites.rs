//! Makes the lists of call sites shorter, by summing the lightest in one row.

use std::collections::BTreeMap;
use std::rc::Rc;

use rustc_hash::FxHashSet;

use super::{FEWEST, json_bytes, share};
use crate::profile::Metric;
use crate::report::render::html::figures::totals;
use crate::report::render::html::sites::{GroupedTest, SiteLists};
use crate::report::select::{CallSite, Part, SiteKey};
use crate::support::text::counted;

const JOINED_SITES: &str = "(smaller call sites)";
/// About the least that a call site takes on the page.
const SITE_BYTES: usize = 200;

/// Every call site of `tests`, ordered by the sum of its shares of those tests, heaviest first.
fn heaviest_first(tests: &[GroupedTest], metrics: &[Metric]) -> Vec<SiteKey> {
    let mut weights = BTreeMap::new();
    for test in tests.iter().map(|test| &test.by_line) {
        let totals = totals(metrics, test.test);
        for (key, parts) in &test.sites {
            let site = Part::sum(parts);
            let figure = |metric: &Metric| {
                if *metric == Metric::Growth { site.rate().unsigned_abs() } else { metric.of(&site) }
            };
            *weights.entry(key).or_insert(0.0) += share(metrics.iter().map(figure), &totals);
        }
    }
    let mut ranked = Vec::from_iter(weights);
    ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
    ranked.into_iter().map(|(key, _)| key.clone()).collect()
}

/// Builds the lists as [`SiteLists::new`] does, in about `max_bytes`. Also returns a warning if call sites
/// had to be joined for that. The first page sums a call site over all tests, so each is kept in all tests or
/// in none.
pub fn lists_within(
    max_bytes: usize,
    mut scopes: Vec<Vec<GroupedTest>>,
    metrics: &[Metric],
    has_suite: bool,
) -> (SiteLists, Option<String>) {
    let keys = scopes.first().map(|tests| heaviest_first(tests, metrics)).unwrap_or_default();
    let joined = Rc::new(CallSite::named(JOINED_SITES));
    let mut kept = keys.len().min((max_bytes / SITE_BYTES).max(FEWEST));
    loop {
        let light = FxHashSet::from_iter(&keys[kept..]);
        scopes.iter_mut().flatten().for_each(|test| test.by_line.join(|key| light.contains(key), &joined));
        let lists = SiteLists::new(&scopes, metrics, has_suite);
        let bytes = json_bytes(&(&lists.tables, &lists.tests), usize::MAX).unwrap_or(usize::MAX);
        if bytes <= max_bytes || kept <= FEWEST {
            let count = counted(light.len() as u64, "call site");
            let warning = format!(
                "to keep this page small, {count} are summed under {JOINED_SITES}; they are not zero"
            );
            return (lists, (!light.is_empty()).then_some(warning));
        }
        let in_proportion = (kept as f64 * max_bytes as f64 / bytes as f64) as usize;
        kept = in_proportion.min(kept * 2 / 3).max(FEWEST);
    }
}
