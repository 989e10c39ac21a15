//! A profile as the page's data.

use std::collections::BTreeSet;

use clap::ValueEnum;
use rustc_hash::FxHashMap;

use super::data::{self, MetricInfo, text};
use super::figures::{margins, metrics_where, totals};
use super::findings::{Finding, Spot};
use super::lines::Lines;
use super::tables::Tables;
use super::{history, holders};
use crate::profile::{FrameId, Hook, Metric, Profile, Scope, Site, StackId, Status, Test};
use crate::report::render::Request;
use crate::report::render::errors::{in_tests, trail_lines};
use crate::report::select::errors::{self, LineError};
use crate::report::select::{self, Caveat, SelectedTest, View, attention, growth};
use crate::support::text::counted;

/// Turns the tests of one profile into data.
pub struct Reader<'a> {
    view: &'a View<'a>,
    metrics: &'a [Metric],
    /// Whether the profile is the base of a diff.
    is_base: bool,
    /// Whether the page can switch to the library's calls.
    has_scopes: bool,
    frames: FxHashMap<FrameId, u32>,
    stacks: FxHashMap<StackId, u32>,
}

impl<'a> Reader<'a> {
    pub fn new(view: &'a View<'a>, metrics: &'a [Metric], is_base: bool) -> Self {
        Self {
            view,
            metrics,
            is_base,
            has_scopes: false,
            frames: FxHashMap::default(),
            stacks: FxHashMap::default(),
        }
    }

    fn stack(&mut self, tables: &mut Tables, stack: StackId) -> u32 {
        let view = self.view;
        *self.stacks.entry(stack).or_insert_with(|| {
            let index = |id| {
                *self.frames.entry(id).or_insert_with(|| {
                    let frame = view.frame(id);
                    tables.frame((text(&view.name(id)), frame.location().as_deref().map(text), frame.origin))
                })
            };
            let frames: Vec<u32> = view.frame_ids(stack).into_iter().map(index).collect();
            tables.stack(&frames)
        })
    }

    fn stacks<'s>(
        &mut self,
        tables: &mut Tables,
        sites: impl Iterator<Item = &'s Site>,
    ) -> Vec<data::StackFigures> {
        let metrics = self.metrics;
        let figures = |site| metrics.iter().map(|metric| metric.of(site)).collect();
        sites.map(|site| (self.stack(tables, site.stack), figures(site))).collect()
    }

    /// Without its stacks.
    fn library(&self, test: &SelectedTest) -> data::Library {
        let own = test.in_scope(Scope::Library);
        data::Library {
            totals: totals(self.metrics, &own),
            estimated: metrics_where(self.metrics, |metric| own.is_estimated(metric)),
            margins: margins(self.metrics, |metric| own.margin(metric)),
            stacks: Vec::new(),
        }
    }

    pub fn test<'t>(&mut self, tables: &mut Tables, label: &str, test: &'t SelectedTest) -> data::Test<'t> {
        let key = &test.key;
        let target: Vec<&str> =
            [&key.package, &key.kind, &key.binary].into_iter().flatten().map(String::as_str).collect();
        let Self { view, metrics, is_base, has_scopes, .. } = *self;
        let is_library = |site: &Site| has_scopes && test.knows_library && site.library;
        // This copies sites, so it comes before the stacks take their memory.
        let library = has_scopes.then(|| self.library(test));
        data::Test {
            label: text(label),
            target: text(&target.join("/")),
            flags: flags(test),
            caveats: test.caveats().iter().map(|caveat| (caveat.to_string(), repeats_flag(caveat))).collect(),
            notes: test.notes.iter().map(|note| text(&note.text)).collect(),
            errors: errors::of_test(self.view, test).iter().map(|error| heap_error(error, &[])).collect(),
            totals: totals(metrics, test),
            timeline: data::Course::of(test),
            estimated: metrics_where(metrics, |metric| test.is_estimated(metric)),
            margins: margins(metrics, |metric| test.margin(metric)),
            stacks: self.stacks(tables, test.sites.iter().filter(|site| !is_library(site))),
            library: library.map(|library| data::Library {
                stacks: self.stacks(tables, test.sites.iter().filter(|site| is_library(site))),
                ..library
            }),
            scans: holders::of_test(view, test.all_calls()),
            history: history::of_test(view, test),
            has_joined_stacks: false,
            lines: Lines { view, metrics, test, is_base }.all(tables, has_scopes),
            comparison: None,
        }
    }
}

pub fn heap_error(error: &LineError, labels: &[&str]) -> data::HeapError {
    data::HeapError {
        sentence: error.sentence(text),
        tests: if labels.is_empty() { String::new() } else { in_tests(labels, text) },
        stacks: error.trails().map(trail_lines).collect(),
    }
}

fn repeats_flag(caveat: &Caveat) -> bool {
    matches!(
        caveat,
        Caveat::Status(Status::Failed | Status::Ignored)
            | Caveat::HeapErrors
            | Caveat::Incomplete
            | Caveat::Unstable(None)
    )
}

pub fn flags(test: &Test) -> Vec<&'static str> {
    if test.status == Some(Status::Ignored) {
        return vec!["ignored"];
    }
    let quality = test.quality;
    let flags = [
        ("failed", test.status.is_some_and(Status::is_failure)),
        ("heap errors", !test.errors.is_empty()),
        ("not measured", !test.coverage.calls),
        ("incomplete", quality.complete == Some(false) || quality.lost_events > Some(0)),
        ("sampled", test.coverage.sample_bytes.is_some()),
        ("cut stacks", quality.cut_stacks > 0),
        ("unstable", test.runs.as_ref().is_some_and(|runs| runs.vary())),
    ];
    flags.into_iter().filter_map(|(flag, holds)| holds.then_some(flag)).collect()
}

/// Those of `--inspect` and `--every` are shown only where some test has them.
pub fn shown_metrics(all: &[Metric], is_known: impl Fn(Metric) -> bool) -> Vec<Metric> {
    all.iter()
        .copied()
        .filter(|&metric| !(metric.needs_inspection() || metric.needs_history()) || is_known(metric))
        .collect()
}

pub fn metric_infos(metrics: &[Metric], tests: &[&SelectedTest]) -> Vec<MetricInfo> {
    let history = tests.iter().filter_map(|test| test.history.as_ref()).max_by_key(|it| it.end());
    let info = |&metric: &Metric| {
        let help = metric.to_possible_value().and_then(|value| value.get_help().map(ToString::to_string));
        let help = help.as_deref().and_then(|help| help.split("; needs --").next()).unwrap_or_default();
        let when = history.and_then(|history| growth::when(history, metric));
        MetricInfo {
            name: metric.name(),
            meaning: match when {
                Some(when) if metric == Metric::Growth => format!("Net live bytes per second {when}"),
                Some(when) => format!("Bytes held {when}"),
                None => help.to_owned(),
            },
            is_bytes: metric.is_bytes(),
            estimate: select::estimate(tests.iter().map(|test| &***test), metric),
        }
    };
    metrics.iter().map(info).collect()
}

/// The suite's packages, or its programs where there are none.
pub fn title(profile: &Profile) -> String {
    const NAMED: usize = 3;
    let keys = profile.tests.iter().map(|test| &test.key);
    let names: BTreeSet<&str> =
        keys.filter_map(|key| key.package.as_deref().or(key.binary.as_deref())).collect();
    let named = text(&names.iter().take(NAMED).copied().collect::<Vec<_>>().join(", "));
    match names.len() {
        0 => "Allocations".to_owned(),
        1..=NAMED => named,
        all => format!("{named} and {} more", all - NAMED),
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
        about.extend(parts.into_iter().filter(|part| !part.is_empty()).map(|part| text(part)));
    }
    about
}

fn findings(request: &Request) -> Vec<Finding> {
    let tests: Vec<_> = request.tests.iter().map(|entry| (&*entry.label, entry.test)).collect();
    let shown = |found: attention::Finding| Finding {
        sentence: text(&found.sentence),
        is_fault: found.is_fault,
        spot: found.place.map(|(file, line)| Spot::new(request.view.profile, &file, line)),
        test: found.test.map(text),
        metric: Some(found.metric.name()),
        scope: found.scope,
    };
    attention::findings(&request.view, &tests).into_iter().map(shown).collect()
}

pub fn report<'a>(request: &'a Request) -> data::PageData<'a> {
    let all: Vec<&SelectedTest> = request.tests.iter().map(|entry| entry.test).collect();
    // A test that allocates nothing knows every metric.
    let busy = || all.iter().filter(|test| !test.sites.is_empty());
    let is_known = |metric: Metric| metric == request.metric || busy().any(|it| metric.is_known(it.coverage));
    let (profile, metrics) = (request.view.profile, &shown_metrics(Metric::value_variants(), is_known));
    let has_scopes = all.iter().any(|test| test.knows_library && test.scope() == Scope::All);
    let mut reader = Reader { has_scopes, ..Reader::new(&request.view, metrics, false) };
    // These copy sites, so they come before the stacks take their memory.
    let findings = findings(request);
    let mut tables = Tables::default();
    let tests =
        request.tests.iter().map(|entry| reader.test(&mut tables, &entry.label, entry.test)).collect();
    data::PageData {
        headline: counted(all.iter().filter(|test| test.parent.is_none()).count() as u64, "test"),
        findings,
        is_narrowed: all.iter().any(|test| test.whole_peak().is_some()),
        title: title(profile),
        about: about(profile),
        warnings: request.profile.notes().iter().map(|note| text(note)).collect(),
        errors: request.errors().iter().map(|(error, labels)| heap_error(error, labels)).collect(),
        metrics: metric_infos(metrics, &all),
        metric: metrics.iter().position(|&metric| metric == request.metric).unwrap_or(0),
        tests,
        ..tables.into_report()
    }
}
