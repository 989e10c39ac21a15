//! A profile as the page's data.

use std::collections::BTreeSet;

use clap::ValueEnum;
use rustc_hash::FxHashMap;

use super::data::{self, MetricInfo, Place, optional_text, text};
use super::tables::Tables;
use crate::profile::{FrameId, Hook, Metric, Profile, StackId, Status, Test};
use crate::report::render::Request;
use crate::report::render::errors::{in_tests, trail_lines};
use crate::report::select::errors::{self, LineError};
use crate::report::select::{self, View};

/// Turns the tests of one profile into data.
pub struct Reader<'a> {
    view: &'a View<'a>,
    metrics: &'a [Metric],
    /// Whether the profile is the base of a diff.
    is_base: bool,
    frames: FxHashMap<FrameId, u32>,
    stacks: FxHashMap<StackId, u32>,
}

impl<'a> Reader<'a> {
    pub fn new(view: &'a View<'a>, metrics: &'a [Metric], is_base: bool) -> Self {
        Self { view, metrics, is_base, frames: FxHashMap::default(), stacks: FxHashMap::default() }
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

    fn line(&self, tables: &mut Tables, test: &Test, line: &select::Line) -> data::Line {
        let location = line.location.as_deref();
        let numbered = location.and_then(|location| {
            location.rsplit_once(':').and_then(|(file, number)| Some((file, number.parse::<u32>().ok()?)))
        });
        let file = numbered.map(|(file, _)| file).or(location);
        let place = Place {
            function: text(&line.function),
            file: file.map(text),
            line: numbered.map(|(_, number)| number),
            call: optional_text(line.call.as_ref()),
            region: optional_text(line.region.as_ref()),
            in_base: self.is_base,
            edited: false,
        };
        let site = &line.figures;
        let follows_blocks = Metric::Leaked.is_known(test.coverage);
        let figure = |metric: &Metric| metric.is_known(test.coverage).then(|| metric.of(site));
        data::Line {
            place: tables.place(place, file, self.view.profile),
            figures: self.metrics.iter().map(figure).collect(),
            sizes: site.sizes.filter(|_| test.coverage.sizes),
            lifetimes: follows_blocks.then_some(site.lifetimes),
            never_freed: Some(site.leaked_blocks).filter(|&blocks| follows_blocks && blocks > 0),
            growth: site.growth,
            outlived: (follows_blocks && site.region_repeats > 0)
                .then_some((site.outlived, site.region_repeats)),
        }
    }

    pub fn test<'t>(&mut self, tables: &mut Tables, label: &str, test: &'t Test) -> data::Test<'t> {
        let key = &test.key;
        let target: Vec<&str> =
            [&key.package, &key.kind, &key.binary].into_iter().flatten().map(String::as_str).collect();
        let metrics = self.metrics;
        let figures = |site| metrics.iter().map(|metric| metric.of(site)).collect();
        data::Test {
            label: text(label),
            target: text(&target.join("/")),
            flags: flags(test),
            caveats: select::test_caveats(test),
            notes: test.notes.iter().map(|note| text(note)).collect(),
            errors: errors::of_test(self.view, test).iter().map(|error| heap_error(error, &[])).collect(),
            totals: metrics.iter().map(|&metric| test.value(metric)).collect(),
            timeline: test.timeline.as_ref().filter(|_| Metric::Peak.is_known(test.coverage)),
            stacks: test.sites.iter().map(|site| (self.stack(tables, site.stack), figures(site))).collect(),
            has_joined_stacks: false,
            lines: select::lines(self.view, test, Metric::Calls)
                .iter()
                .map(|line| self.line(tables, test, line))
                .collect(),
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

pub fn flags(test: &Test) -> Vec<&'static str> {
    if test.status == Some(Status::Ignored) {
        return vec!["ignored"];
    }
    let quality = test.quality;
    let flags = [
        ("failed", test.status.is_some_and(Status::is_failure)),
        (select::HEAP_ERRORS, !test.errors.is_empty()),
        ("not measured", !test.coverage.calls),
        ("incomplete", quality.complete == Some(false) || quality.lost_events > Some(0)),
        ("cut stacks", quality.cut_stacks > 0),
        ("unstable", test.runs.as_ref().is_some_and(|runs| runs.vary())),
    ];
    flags.into_iter().filter_map(|(flag, holds)| holds.then_some(flag)).collect()
}

pub fn metric_infos(metrics: &[Metric]) -> Vec<MetricInfo> {
    let info = |metric: &Metric| {
        let help = metric.to_possible_value().and_then(|value| value.get_help().map(ToString::to_string));
        MetricInfo { name: metric.name(), meaning: help.unwrap_or_default(), is_bytes: metric.is_bytes() }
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
    about.extend(hooks.into_iter().map(|hook| match hook {
        Hook::Allocator => "counted at LockedAllocator".to_owned(),
        Hook::Malloc => "counted at malloc".to_owned(),
    }));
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

fn warnings(profile: &Profile) -> Vec<String> {
    select::profile_caveats(profile)
        .iter()
        .chain(&profile.recording.warnings)
        .map(|warning| text(warning))
        .collect()
}

pub fn report<'a>(request: &'a Request) -> data::Report<'a> {
    let is_shown = |metric: &Metric| !metric.needs_inspection() || *metric == request.metric;
    let metrics: Vec<Metric> = Metric::value_variants().iter().copied().filter(is_shown).collect();
    let (profile, metrics) = (request.view.profile, &metrics);
    let (mut tables, mut reader) = (Tables::default(), Reader::new(&request.view, metrics, false));
    let tests =
        request.tests.iter().map(|entry| reader.test(&mut tables, &entry.label, entry.test)).collect();
    data::Report {
        title: title(profile),
        about: about(profile),
        warnings: warnings(profile),
        errors: request.errors().iter().map(|(error, labels)| heap_error(error, labels)).collect(),
        metrics: metric_infos(metrics),
        metric: metrics.iter().position(|&metric| metric == request.metric).unwrap_or(0),
        tests,
        ..tables.into_report()
    }
}
