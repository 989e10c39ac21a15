//! A profile as the page's data.

use std::collections::BTreeSet;

use clap::ValueEnum;

use super::data::{self, Graphs, InScope, MetricInfo, PageData};
use super::findings::SourceLine;
use super::flags::Flag;
use super::rows::Listing;
use super::sites::{GroupedTest, SiteLists};
use super::stacks::{StackReader, StackTables};
use super::{advice, attention, calls, history, holders, shrink};
use crate::profile::{Hook, Metric, Profile, Scope, Status};
use crate::report::render::Request;
use crate::report::render::errors::stack_lines;
use crate::report::render::table::Table;
use crate::report::select::errors::{self, LineError};
use crate::report::select::wording::{first_few, meaning, plain, short_unit};
use crate::report::select::{self, Caveat, SelectedTest, View, growth};
use crate::support::text::{counted, grouped};
use crate::support::threads::side_by_side;

/// The data of one test. Its stacks are left for a [`StackReader`].
pub fn test<'t>(
    view: &View,
    metrics: &[Metric],
    label: &str,
    test: &'t SelectedTest,
    owner: Option<u32>,
    listing: Listing,
) -> data::Test<'t> {
    data::Test {
        label: plain(label),
        target: plain(&select::target_path(&test.key)),
        owner,
        flags: Flag::of_test(test),
        mapped: test.all_calls().mapped_bytes(),
        unexplained: test.unexplained.map(|it| it.bytes),
        caveats: test.caveats().iter().map(|caveat| (caveat.to_string(), repeats_flag(caveat))).collect(),
        notes: test.notes.iter().map(|note| plain(&note.text)).collect(),
        errors: errors::of_test(view, test)
            .iter()
            .map(|error| heap_error(view.profile, error, &[]))
            .collect(),
        timeline: data::TimelineData::of(test),
        selected: InScope::new(metrics, test, listing),
        library: None,
        scans: holders::of_test(view, test.all_calls()),
        history: history::of_test(view, test),
        has_joined_stacks: false,
        comparison: None,
    }
}

pub fn heap_error(profile: &Profile, error: &LineError, labels: &[&str]) -> data::HeapError {
    let stack = |stack| {
        let (heading, frames) = stack_lines(stack);
        data::ErrorStack {
            heading,
            spot: stack.place.and_then(|it| SourceLine::of_frame(profile, it)),
            frames,
        }
    };
    data::HeapError {
        sentence: error.sentence(plain),
        tests: labels.iter().map(|label| plain(label)).collect(),
        stacks: error.stacks().map(stack).collect(),
    }
}

fn repeats_flag(caveat: &Caveat) -> bool {
    matches!(
        caveat,
        Caveat::Status(Status::Failed | Status::Ignored)
            | Caveat::HeapErrors
            | Caveat::Flaky
            | Caveat::Incomplete
            | Caveat::Unexplained(_)
            | Caveat::Unstable(None)
    )
}

/// The metrics that a page offers. Those of `--inspect` and `--every` are offered only if `is_known` accepts
/// them.
pub fn shown_metrics(all: &[Metric], is_known: impl Fn(Metric) -> bool) -> Vec<Metric> {
    all.iter()
        .copied()
        .filter(|&metric| !(metric.needs_inspection() || metric.needs_history()) || is_known(metric))
        .collect()
}

pub fn metric_infos(metrics: &[Metric], tests: &[&SelectedTest]) -> Vec<MetricInfo> {
    let history = tests.iter().filter_map(|test| test.history.as_ref()).max_by_key(|it| it.end());
    let info = |&metric: &Metric| {
        let when = history.and_then(|history| growth::when(history, metric));
        MetricInfo {
            name: metric.name(),
            meaning: match when {
                Some(when) if metric == Metric::Growth => format!("Net live bytes per second {when}"),
                Some(when) => format!("Bytes held {when}"),
                None => meaning(metric).to_owned(),
            },
            units: [1, 0].map(|count| short_unit(metric, count)),
            is_bytes: metric.is_bytes(),
            needs_history: metric.needs_history(),
            estimate: select::estimate(tests.iter().map(|test| &***test), metric),
        }
    };
    metrics.iter().map(info).collect()
}

/// The page's title, which names the suite's packages, or its programs if there are no packages.
pub fn title(profile: &Profile) -> String {
    let keys = profile.tests.iter().map(|test| &test.key);
    let names: BTreeSet<&str> =
        keys.filter_map(|key| key.package.as_deref().or(key.binary.as_deref())).collect();
    if names.is_empty() {
        "Allocations".to_owned()
    } else {
        first_few(&Vec::from_iter(names), |name| plain(name))
    }
}

pub fn about(profile: &Profile) -> Vec<String> {
    let mut about = vec![format!("{} recorder", profile.recording.source.name())];
    let hooks: BTreeSet<Hook> = profile.tests.iter().filter_map(|test| test.hook).collect();
    about.extend(hooks.into_iter().map(|hook| format!("counted at {}", hook.name())));
    if let Some(build) = &profile.recording.build {
        let parts = [
            &build.toolchain,
            &build.target,
            &format!("{} profile", build.profile),
            &build.features.join(" "),
        ];
        about.extend(parts.into_iter().filter(|part| !part.is_empty()).map(|part| plain(part)));
    }
    about
}

pub fn shares_peak(tests: &[&SelectedTest]) -> bool {
    tests.iter().any(|test| test.coverage.calls && test.whole_peak().is_some())
}

pub fn is_narrowed(tests: &[&SelectedTest]) -> bool {
    shares_peak(tests) || tests.iter().any(|test| test.scope() == Scope::Library)
}

/// The requested tests in each scope that the page offers: as they were selected, and then the library's calls alone.
struct Scopes<'t> {
    tests: Vec<Vec<&'t SelectedTest<'t>>>,
    /// The scope that the page opens on, and its index.
    opening: (Scope, usize),
}

impl<'t> Scopes<'t> {
    fn new(request: &Request<'t>, libraries: &'t [SelectedTest<'t>]) -> Self {
        let of_library = (!libraries.is_empty()).then(|| libraries.iter().collect());
        let tests = Vec::from_iter([request.tests.clone()].into_iter().chain(of_library));
        // The library's calls are the ones to work on, if it makes any.
        let has_library = |test: &&SelectedTest| test.knows_library && !test.sites.is_empty();
        let last = tests.len() - 1;
        let opens_on_library = request.scope != Some(Scope::All) && tests[last].iter().any(has_library);
        Self { tests, opening: if opens_on_library { (Scope::Library, last) } else { (Scope::All, 0) } }
    }
}

/// The tests with their stacks, and without their lists.
fn graphs<'a>(
    view: &View,
    (selected, libraries): (&[&'a SelectedTest], &[SelectedTest]),
    metrics: &[Metric],
    part_bytes: usize,
) -> Graphs<'a> {
    let (mut tables, mut reader, mut owners) =
        (StackTables::default(), StackReader::new(view), Table::default());
    let mut libraries = libraries.iter().map(|test| InScope::new(metrics, test, Listing::default()));
    let shown = |&it: &&'a SelectedTest| {
        let mut shown =
            test(view, metrics, &it.label, it, Some(owners.insert(it.owner())), Listing::default());
        shown.library = libraries.next();
        reader.read(&mut tables, it, metrics, &mut shown);
        shown
    };
    let tests = selected.iter().map(shown).collect();
    drop(reader);
    shrink::graphs_within(part_bytes, tests, tables)
}

/// The parts of the page that rank call sites, and each test's lists by scope.
fn rankings<'a>(
    request: &Request,
    scopes: &Scopes,
    metrics: &[Metric],
    part_bytes: usize,
) -> (PageData<'a>, Vec<Vec<Listing>>) {
    let (view, (scope, own)) = (&request.view, scopes.opening);
    let group = GroupedTest::maker(view, false);
    let grouped =
        Vec::from_iter(scopes.tests.iter().map(|it| Vec::from_iter(it.iter().copied().map(&group))));
    let findings = attention::findings(view, &grouped[0], &grouped[own], scope);
    let (SiteLists { tables: mut rows, tests, suite }, joined_sites) =
        shrink::lists_within(part_bytes, grouped, metrics, request.tests.len() > 1);
    let metric = metrics.iter().position(|&metric| metric == request.metric).unwrap_or(0);
    let calls = calls::lists(&mut rows, request, &scopes.tests, metrics, (own, metric));
    (PageData { findings, scope, metric, calls, joined_sites, rows, suite, ..PageData::default() }, tests)
}

/// `40 tests`, or `3 of 40 tests` if the request leaves some out.
fn headline(request: &Request) -> String {
    let is_test = |test: &&SelectedTest| test.parent.is_none();
    let shown = request.tests.iter().copied().filter(is_test).count() as u64;
    match request.profile.tests.iter().filter(is_test).count() as u64 {
        all if all > shown => format!("{} of {}", grouped(shown), counted(all, "test")),
        _ => counted(shown, "test"),
    }
}

/// The page of a profile. Its stacks and its call sites each get about `part_bytes`.
pub fn page<'a>(request: &'a Request, part_bytes: usize) -> PageData<'a> {
    let all = &request.tests;
    // A test that allocates nothing knows every metric, so it says nothing about what was recorded.
    let busy = || all.iter().filter(|test| !test.sites.is_empty());
    let is_known = |metric: Metric| metric == request.metric || busy().any(|it| metric.is_known(it.coverage));
    let metrics = &shown_metrics(Metric::value_variants(), is_known);
    let has_scopes = all.iter().any(|test| test.knows_library && test.scope() == Scope::All);
    let libraries = Vec::from_iter(all.iter().filter(|_| has_scopes).map(|it| it.in_scope(Scope::Library)));
    let (scopes, copy) = (Scopes::new(request, &libraries), request.copier());
    let ((advice, mut graphs), (page, listings)) = side_by_side(
        || {
            let (view, (scope, own)) = (&copy().view, scopes.opening);
            (
                advice::list(view, &scopes.tests[own], scope),
                graphs(view, (all, &libraries), metrics, part_bytes),
            )
        },
        || rankings(request, &scopes, metrics, part_bytes),
    );
    let mut listings = listings.into_iter().flatten();
    graphs.tests.iter_mut().zip(&mut listings).for_each(|(test, listing)| test.selected.listing = listing);
    let in_library = graphs.tests.iter_mut().flat_map(|test| &mut test.library);
    in_library.zip(listings).for_each(|(scope, listing)| scope.listing = listing);
    PageData {
        headline: headline(request),
        is_narrowed: is_narrowed(all),
        title: title(request.profile.stored),
        about: about(request.profile.stored),
        warnings: request.profile.notes().iter().map(|note| plain(note)).collect(),
        errors: request
            .errors()
            .iter()
            .map(|(error, labels)| heap_error(request.view.profile, error, labels))
            .collect(),
        shares_peak: scopes.tests.iter().map(|tests| shares_peak(tests)).collect(),
        metrics: metric_infos(metrics, all),
        advice,
        graphs,
        ..page
    }
}
