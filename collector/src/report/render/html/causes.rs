//! Turns the causes of a diff into the page's lists.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::rows::{self, Identity, Listing, Row, RowTables};
use crate::profile::{Metric, TestKey};
use crate::report::diff::{Cause, Delta, Diff, Place, TestDiff};
use crate::report::select::wording::plain;

pub struct CauseLists<'a> {
    pub tables: &'a mut RowTables,
    pub diff: &'a Diff<'a>,
    pub metrics: &'a [Metric],
    /// For each test, whether the figures of each metric are estimates.
    pub estimated: FxHashMap<&'a TestKey, Vec<bool>>,
}

/// A cause with its change in some tests: one, or all that it hit.
struct Hit<'a> {
    cause: &'a Cause,
    delta: Delta,
    tests: Vec<(&'a TestDiff<'a>, Delta)>,
}

impl CauseLists<'_> {
    pub fn of_test(&mut self, test: &TestDiff) -> Listing {
        self.listing(test.causes.iter().map(|cause| Hit {
            cause,
            delta: cause.delta,
            tests: vec![(test, cause.delta)],
        }))
    }

    pub fn of_suite(&mut self) -> Listing {
        let shared = self.diff.shared_causes().into_iter();
        self.listing(shared.map(|it| Hit { cause: it.cause, delta: it.total, tests: it.tests }))
    }

    fn place(&mut self, cause: &Cause, place: &Place, call: Option<&str>) -> u32 {
        let shown = rows::Place {
            identity: self.tables.identities.insert(Identity::Cause(cause.key())),
            function: plain(&place.function),
            file: place.file.as_deref().map(plain),
            line: place.line,
            call: call.map(plain),
            in_base: place.in_base,
        };
        let side = if place.in_base { self.diff.base } else { self.diff.head };
        self.tables.place(shown, place.file.as_deref(), side.stored)
    }

    /// Each list has the causes in edited lines first, and then goes by the size of its metric's change.
    fn listing<'h>(&mut self, hits: impl Iterator<Item = Hit<'h>>) -> Listing {
        let mut lists = Vec::from_iter(self.metrics.iter().map(|_| Vec::new()));
        for Hit { cause, delta, tests } in hits {
            let is_edited = cause.is_edited();
            let shown = rows::Cause {
                figures: self.metrics.iter().map(|&metric| delta.get(metric)).collect(),
                is_growth: cause.delta.is_growth(),
                is_edited,
                is_once: cause.is_once,
                via: cause.via.as_ref().map(|via| self.place(cause, via, None)),
                hint: cause.hint(plain),
            };
            let (place, shown) =
                (self.place(cause, &cause.place, cause.call.as_deref()), self.tables.causes.insert(shown));
            let type_ = cause.type_.as_ref().map(|type_| (Some(self.tables.name(type_)), 0));
            let estimated = tests.iter().filter_map(|(test, _)| self.estimated.get(test.key));
            for (index, (list, &metric)) in lists.iter_mut().zip(self.metrics).enumerate() {
                let is_estimated = estimated.clone().any(|metrics| metrics[index]);
                let (figure, types) = (delta.get(metric), type_.into_iter().collect());
                list.push((
                    is_edited,
                    Row { place, figure, is_estimated, types, cause: Some(shown), ..Row::default() },
                ));
            }
        }
        let ranked = |mut list: Vec<(bool, Row)>| {
            list.sort_by_key(|(is_edited, row)| Reverse((*is_edited, row.figure.unwrap_or(0).abs())));
            self.tables.list(list.into_iter().map(|(_, row)| row).collect())
        };
        Listing { sites: lists.into_iter().map(ranked).collect(), ..Listing::default() }
    }
}
