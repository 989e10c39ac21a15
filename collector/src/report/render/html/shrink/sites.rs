//! Makes the lists of call sites shorter, by summing the lightest in one row.

use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{FEWEST, fits_in, share};
use crate::profile::Metric;
use crate::report::render::html::data::totals;
use crate::report::render::html::sites::{GroupedTest, SiteLists};
use crate::report::select::{CallSite, Part, SiteKey};
use crate::support::text::counted;

const JOINED_SITES: &str = "(smaller call sites)";
/// About the fewest bytes that a call site takes on the page: once, and for each test that reaches it.
const SITE_BYTES: usize = 130;
const BYTES_PER_TEST: usize = 120;
const FEWEST_SITES: usize = FEWEST * 2 / 3;

/// Every call site of `tests` with the number of tests that reach it. Those whose shares of their tests
/// add up to the most come first.
fn heaviest_first(tests: &[GroupedTest], metrics: &[Metric]) -> Vec<(Rc<SiteKey>, usize)> {
    let mut found = FxHashMap::default();
    for test in tests.iter().map(|test| &test.by_line) {
        let totals = totals(metrics, test.test);
        for parts in test.sites() {
            let figure = |&metric: &Metric| match metric {
                Metric::Growth => Part::sum(parts).rate().unsigned_abs(),
                _ => parts.iter().map(|part| metric.of(part.figures)).fold(0, u64::saturating_add),
            };
            let key = &parts[0].site.key;
            let (_, weight, count) = found.entry(Rc::as_ptr(key)).or_insert((key, 0.0_f32, 0));
            (*weight, *count) = (*weight + share(metrics.iter().map(figure), &totals), *count + 1);
        }
    }
    let mut ranked = Vec::from_iter(found.into_values());
    ranked.sort_by(|a, b| b.1.total_cmp(&a.1).then_with(|| a.0.cmp(b.0)));
    ranked.into_iter().map(|(key, _, count)| (Rc::clone(key), count)).collect()
}

/// Builds the lists as [`SiteLists::new`] does, in about `max_bytes`. Also returns a sentence if call sites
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
    // Building the lists is slow, so the first try already leaves out the call sites that are unlikely to fit.
    let fits = |room: &mut usize, &(_, tests): &(_, usize)| {
        room.checked_sub(SITE_BYTES + tests * BYTES_PER_TEST).map(|left| *room = left)
    };
    let mut kept = keys.iter().scan(max_bytes, fits).count().max(FEWEST_SITES).min(keys.len());
    loop {
        let light = FxHashSet::from_iter(keys[kept..].iter().map(|(key, _)| Rc::as_ptr(key)));
        scopes
            .iter_mut()
            .flatten()
            .for_each(|test| test.by_line.join(|key| light.contains(&Rc::as_ptr(key)), &joined));
        let lists = SiteLists::new(&scopes, metrics, has_suite);
        if kept <= FEWEST_SITES || fits_in(max_bytes, &(&lists.tables, &lists.tests)) {
            let count = counted(light.len() as u64, "call site");
            let note = format!("To keep this page small, {count} are summed under {JOINED_SITES}.");
            return (lists, (!light.is_empty()).then_some(note));
        }
        kept = (kept * 2 / 3).max(FEWEST_SITES);
    }
}
