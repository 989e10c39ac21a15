//! The first page's ranking by call: each line of the user's code with all that is allocated under it.

use super::rows::RowTables;
use super::sites::Rows;
use crate::profile::Metric;
use crate::report::render::Request;
use crate::report::select::{Grouper, Grouping, SelectedTest};

const MOST_ROWS: usize = 100;
/// Each list walks every stack, and sqlparser's 210,000 take about a second. If all lists together need
/// more than this many, a page gets only the one that it opens on.
const MOST_STACKS: usize = 60_000;

/// The lists by scope, and then by metric. `opening` holds the indexes of the first view's scope and metric.
pub fn lists(
    tables: &mut RowTables,
    request: &Request,
    scopes: &[Vec<&SelectedTest>],
    metrics: &[Metric],
    opening: (usize, usize),
) -> Vec<Vec<Option<u32>>> {
    let (view, stacks) = (&request.view, request.tests.iter().map(|test| test.sites.len()).sum::<usize>());
    let has_all = stacks * scopes.len() * metrics.len() <= MOST_STACKS;
    let opening = Some(opening).filter(|_| stacks <= MOST_STACKS || !request.is_hurried);
    // The call sites of earlier lists are gone, and new ones may get their addresses.
    tables.known_places.clear();
    let (grouper, rows) =
        (Grouper::new(view, Grouping::Call), Rows { profile: view.profile, is_base: false });
    let mut list = |scope: usize, metric: usize| {
        (has_all || Some((scope, metric)) == opening).then(|| {
            let ranked =
                grouper.rank(scopes[scope].iter().copied().filter(|test| test.ran()), metrics[metric]);
            let listed = ranked.iter().take(MOST_ROWS).map(|line| rows.bare_row(tables, line)).collect();
            tables.list(listed)
        })
    };
    (0..scopes.len()).map(|scope| (0..metrics.len()).map(|metric| list(scope, metric)).collect()).collect()
}
