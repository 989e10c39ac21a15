//! The first page's ranking by call: each line of the user's code with all that is allocated under it.

use super::rows::RowTables;
use super::sites::Rows;
use crate::profile::Metric;
use crate::report::select::{Grouper, Grouping, SelectedTest, View};

const MOST_ROWS: usize = 100;
/// Each list walks every stack. A profile with more stacks than this gets only the list that its page opens on.
const MOST_STACKS: usize = 20_000;

/// The lists by scope, and then by metric. `opening` holds the indexes of the first view's scope and metric.
pub fn lists(
    tables: &mut RowTables,
    view: &View,
    scopes: &[Vec<&SelectedTest>],
    metrics: &[Metric],
    opening: (usize, usize),
) -> Vec<Vec<Option<u32>>> {
    let is_small = scopes.iter().take(1).flatten().map(|test| test.sites.len()).sum::<usize>() <= MOST_STACKS;
    // The call sites of earlier lists are gone, and new ones may get their addresses.
    tables.known_places.clear();
    let (grouper, rows) =
        (Grouper::new(view, Grouping::Call), Rows { profile: view.profile, is_base: false });
    let mut list = |scope: usize, metric: usize| {
        (is_small || (scope, metric) == opening).then(|| {
            let ranked =
                grouper.rank(scopes[scope].iter().copied().filter(|test| test.ran()), metrics[metric]);
            let listed = ranked.iter().take(MOST_ROWS).map(|line| rows.row(tables, line)).collect();
            tables.list(listed)
        })
    };
    (0..scopes.len()).map(|scope| (0..metrics.len()).map(|metric| list(scope, metric)).collect()).collect()
}
