//! Turns the rankings of call sites and types into the page's lists.

use std::rc::Rc;

use super::rows::{Details, Identity, Listing, Place, Row, RowTables};
use crate::profile::{Metric, Profile};
use crate::report::advice::idle_remarks;
use crate::report::select::wording::plain;
use crate::report::select::{
    self, CallSite, Grouper, Grouping, Part, Ranked, SelectedTest, TestSites, View, growth, remarks,
};

/// One test in one scope, with its stacks grouped in both of the ways that the page offers.
pub struct GroupedTest<'t> {
    pub by_line: TestSites<'t>,
    by_type: TestSites<'t>,
    rows: Rows<'t>,
}

/// Makes the rows of one profile.
#[derive(Clone, Copy)]
pub struct Rows<'t> {
    pub profile: &'t Profile,
    /// Whether `profile` is the base of a diff.
    pub is_base: bool,
}

impl Rows<'_> {
    fn place(&self, tables: &mut RowTables, site: &Rc<CallSite>) -> u32 {
        let (CallSite { key, function, .. }, in_base) = (&**site, self.is_base);
        if let Some(&index) = tables.known_places.get(&(Rc::as_ptr(site), in_base)) {
            return index;
        }
        let place = Place {
            identity: tables.identities.insert(Identity::Site { key: Rc::clone(key), in_base }),
            function: plain(function.as_deref().unwrap_or_default()),
            file: key.file.as_deref().map(plain),
            line: key.line,
            call: key.call.as_deref().map(plain),
            in_base,
        };
        let index = tables.place(place, key.file.as_deref(), self.profile);
        *tables.known_places.entry((Rc::as_ptr(site), in_base)).or_insert(index)
    }

    /// A row with only its place and its figure.
    pub fn bare_row(&self, tables: &mut RowTables, ranked: &Ranked) -> Row {
        Row {
            place: self.place(tables, &ranked.site),
            figure: Some(ranked.figure()),
            is_estimated: ranked.is_estimated,
            margin: ranked.margin(),
            ..Row::default()
        }
    }

    fn row(&self, tables: &mut RowTables, ranked: &Ranked) -> Row {
        let bare = self.bare_row(tables, ranked);
        let mut name = |name: &str| tables.name(name);
        let mut types = ranked.types.shares();
        if let [(None, _)] = types[..] {
            types.clear();
        }
        Row {
            types: types.into_iter().map(|(type_, share)| (type_.map(&mut name), share)).collect(),
            regions: ranked.regions().into_iter().map(|(region, share)| (name(region), share)).collect(),
            once: ranked
                .one_time_work()
                .map(|(work, type_, part)| (work, type_.map(&mut name), part))
                .collect(),
            ..bare
        }
    }
}

impl<'t> GroupedTest<'t> {
    /// Returns a function that groups the tests of the profile behind `view`.
    pub fn maker(view: &'t View, is_base: bool) -> impl Fn(&'t SelectedTest) -> Self {
        let [lines, types] = [Grouping::Line, Grouping::Type].map(|grouping| Grouper::new(view, grouping));
        move |test| Self {
            by_line: lines.group(test),
            by_type: types.group(test),
            rows: Rows { profile: view.profile, is_base },
        }
    }

    fn has_types(&self) -> bool {
        self.by_line.test.sites.iter().any(|site| site.type_.is_some())
    }

    fn details(&self, tables: &mut RowTables, parts: &[Part], metrics: &[Metric]) -> Option<u32> {
        let (site, test) = (&Part::sum(parts), self.by_line.test);
        let fates = (site.lifetimes, site.leaked_blocks, remarks::passed_on(site));
        let leak = remarks::leak(site, test.coverage);
        let remarks = remarks::chain(site).into_iter().chain(leak).chain(remarks::outliving(parts));
        let over_time = site.series.as_deref().zip(test.history.as_ref());
        let advice = |&metric| {
            let mut sentences = idle_remarks(site, test.coverage, metric);
            sentences.sort();
            sentences
        };
        let advice = Vec::from_iter(metrics.iter().filter(|_| site.inspected.is_some()).map(advice));
        let details = Details {
            place: self.rows.place(tables, &parts.first()?.site),
            sizes: site.sizes.filter(|_| test.coverage.sizes),
            fates: (Metric::Leaked.is_known(test.coverage) && site.sampled.is_none()).then_some(fates),
            remarks: remarks.map(|remark| plain(&remark)).collect(),
            over_time: over_time.map(|(series, history)| growth::remarks(series, history).join(" · ")),
            advice: if advice.iter().all(Vec::is_empty) { Vec::new() } else { advice },
        };
        Some(tables.details.insert(details))
    }
}

/// All the lists of call sites and types on one page.
#[derive(Default)]
pub struct SiteLists {
    pub tables: RowTables,
    /// By scope, and then by test.
    pub tests: Vec<Vec<Listing>>,
    /// By scope. It is empty unless it was asked for.
    pub suite: Vec<Listing>,
}

impl SiteLists {
    /// `scopes` holds every test once for each scope. With `has_suite`, the tests are also ranked together,
    /// and must then be of one profile.
    pub fn new(scopes: &[Vec<GroupedTest>], metrics: &[Metric], has_suite: bool) -> Self {
        let mut lists = Self::default();
        let has_types = scopes.iter().flatten().any(GroupedTest::has_types);
        for tests in scopes {
            let of_test = |test: &GroupedTest| {
                let details = test.by_line.sites();
                let details =
                    details.filter_map(|parts| test.details(&mut lists.tables, parts, metrics)).collect();
                Listing { details, ..listing(&mut lists.tables, &[test], metrics, has_types) }
            };
            lists.tests.push(tests.iter().map(of_test).collect());
            if has_suite {
                let ran = Vec::from_iter(tests.iter().filter(|it| it.by_line.test.ran()));
                lists.suite.push(listing(&mut lists.tables, &ran, metrics, has_types));
            }
        }
        lists
    }
}

fn listing(tables: &mut RowTables, tests: &[&GroupedTest], metrics: &[Metric], with_types: bool) -> Listing {
    let Some(first) = tests.first() else { return Listing::default() };
    let mut list = |metric, by_type: bool| {
        let ranked =
            select::rank(tests.iter().map(|it| if by_type { &it.by_type } else { &it.by_line }), metric);
        let rows = ranked.iter().map(|site| first.rows.row(tables, site)).collect();
        tables.list(rows)
    };
    Listing {
        sites: metrics.iter().map(|&metric| list(metric, false)).collect(),
        types: metrics.iter().filter(|_| with_types).map(|&metric| list(metric, true)).collect(),
        has_types: tests.iter().any(|test| test.has_types()),
        details: Vec::new(),
    }
}
