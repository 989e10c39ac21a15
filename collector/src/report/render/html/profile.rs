//! A profile as the page's data.

use std::collections::BTreeSet;

use clap::ValueEnum;

use super::data::{self, InScope, MetricInfo, PageData};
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

/// All of the page that does not come from its stacks. This holds every test's groups of call sites,
/// which are dropped before the stacks take their memory.
fn without_stacks<'a>(request: &'a Request, metrics: &[Metric], part_bytes: usize) -> PageData<'a> {
    let (view, selected) = (&request.view, &request.tests);
    let has_scopes = selected.iter().any(|test| test.knows_library && test.scope() == Scope::All);
    let libraries =
        Vec::from_iter(selected.iter().filter(|_| has_scopes).map(|it| it.in_scope(Scope::Library)));
    let in_scopes =
        Vec::from_iter([selected.clone()].into_iter().chain(has_scopes.then(|| libraries.iter().collect())));
    // The library's calls are the ones to work on, if it makes any.
    let has_library = |test: &&SelectedTest| test.knows_library && !test.sites.is_empty();
    let (scope, own) = match in_scopes.len() - 1 {
        last if request.scope != Some(Scope::All) && in_scopes[last].iter().any(has_library) => {
            (Scope::Library, last)
        }
        _ => (Scope::All, 0),
    };
    let (copy, group) = (request.copier(), GroupedTest::maker(view, false));
    let ((advice, savings), (findings, (SiteLists { mut tables, tests: listings, suite }, joined))) =
        side_by_side(
            || advice::list(&copy().view, &in_scopes[own], scope),
            || {
                let scopes =
                    Vec::from_iter(in_scopes.iter().map(|it| Vec::from_iter(it.iter().copied().map(&group))));
                let findings = attention::findings(view, &scopes[0], &scopes[own], scope);
                (findings, shrink::lists_within(part_bytes, scopes, metrics, selected.len() > 1))
            },
        );

    let metric = metrics.iter().position(|&metric| metric == request.metric).unwrap_or(0);
    let calls = calls::lists(&mut tables, request, &in_scopes, metrics, (own, metric));

    let mut listings = listings.into_iter().flatten();
    let mut owners = Table::default();
    let shown = |(&it, listing): (&&'a SelectedTest, _)| {
        test(view, metrics, &it.label, it, Some(owners.insert(it.owner())), listing)
    };
    let mut tests = Vec::from_iter(selected.iter().zip(&mut listings).map(shown));
    for ((shown, test), listing) in tests.iter_mut().zip(&libraries).zip(listings) {
        shown.library = Some(InScope::new(metrics, test, listing));
    }
    PageData {
        findings,
        advice,
        savings,
        scope,
        metric,
        calls,
        warnings: request.profile.notes().iter().map(|note| plain(note)).collect(),
        shares_peak: in_scopes.iter().map(|tests| shares_peak(tests)).collect(),
        joined_sites: joined,
        tests,
        rows: tables,
        suite,
        ..PageData::default()
    }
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
    let mut page = PageData {
        headline: headline(request),
        is_narrowed: is_narrowed(all),
        title: title(request.profile.stored),
        about: about(request.profile.stored),
        errors: request
            .errors()
            .iter()
            .map(|(error, labels)| heap_error(request.view.profile, error, labels))
            .collect(),
        metrics: metric_infos(metrics, all),
        ..without_stacks(request, metrics, part_bytes)
    };
    let (mut tables, mut reader) = (StackTables::default(), StackReader::new(&request.view));
    for (shown, test) in page.tests.iter_mut().zip(all) {
        reader.read(&mut tables, test, metrics, shown);
    }
    drop(reader);
    shrink::shrink(&mut page, tables, part_bytes);
    page
}
