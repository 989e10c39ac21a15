//! Entry points for the targets in `fuzz/`. Each takes its input through to the reports, since
//! what a parser lets in has to be safe for every later stage.

use std::time::Duration;

use anyhow::Result;
use base64::Engine;
use clap::ValueEnum;

use crate::collect::event::Trace;
use crate::collect::source::probe::Hits;
use crate::collect::source::{bpftrace, builtin, ebpf, perf_data, perf_script};
use crate::collect::symbolize::source::{Outline, TestItem};
use crate::collect::symbolize::{self, Clue, Symbols};
use crate::collect::{Collector, Spool};
use crate::profile::{self, Metric, Profile, Recording, Source};
use crate::report::budget::Budgets;
use crate::report::diff::{Diff, Edits};
use crate::report::render::{self, Format, Request, sites, why};
use crate::report::select::{Detail, Period, Query, SelectedProfile};
use crate::support::text::symbol;

fn report_by(profile: &SelectedProfile, metric: Metric) {
    let request = Request::new(profile, metric, Detail::Trimmed);
    for format in [Format::Svg, Format::Html, Format::Folded, Format::Json, Format::Text, Format::Pprof] {
        let _ = render::render(&request, format);
    }
    let options = sites::Options::default();
    let _ = (sites::report(&request, options), why::report(&request, None, None, why::Format::Text));
}

fn report(profile: &Profile) {
    let profile = &SelectedProfile::whole(profile);
    report_by(profile, Metric::Bytes);
    Diff::new(profile, profile, &Edits::default());
}

fn finish(collector: Collector, trace: &Trace) {
    let profile = collector.finish(trace).into_profile(None);
    let stored = profile::to_bytes(&profile).expect("a profile can be written");
    report(&profile::from_bytes(&stored).expect("what was written can be read"));
}

fn collect(read: impl FnOnce(&mut Spool) -> Result<Trace>) {
    let (mut spool, symbols) = (Spool::new().expect("there is a temporary folder"), Symbols::default());
    if let Ok(trace) = read(&mut spool) {
        let mut collector = Collector::new(Source::Perf, &symbols, None);
        spool.replay(&trace, &mut collector).expect("the spool can be read");
        finish(collector, &trace);
    }
}

pub fn perf_text(mut bytes: &[u8]) {
    collect(|spool| perf_script::read(&mut bytes, &["c*".into()], None, spool));
}

pub fn perf_data(mut bytes: &[u8]) {
    let options = perf_data::Options { globs: &[], binary: None, live: None };
    collect(|spool| perf_data::read(&mut bytes, options, spool));
}

pub fn bpftrace_text(mut bytes: &[u8]) {
    collect(|spool| bpftrace::read(&mut bytes, spool));
}

pub fn profile(bytes: &[u8]) {
    profile::from_bytes(bytes).iter().for_each(report);
}

/// Fuzzes the packed parts of format 2, which a checksum keeps [`profile`] from reaching. The input is one
/// byte that picks a metric, then the body, a zero byte, and the stacks.
pub fn profile_body(bytes: &[u8]) {
    let Some((&choice, rest)) = bytes.split_first() else { return };
    let mut parts = rest.splitn(2, |&byte| byte == 0).map(|part| {
        base64::engine::general_purpose::STANDARD
            .encode(zstd::bulk::compress(part, 1).expect("any bytes pack"))
    });
    let document = serde_json::json!({
        "format": "alloc-flame-profile", "version": 2, "recording": Recording::default(),
        "body": parts.next(), "stacks": parts.next(),
    });
    let Ok(mut profile) = profile::from_bytes(document.to_string().as_bytes()) else { return };
    let metric = Metric::value_variants()[usize::from(choice) % Metric::value_variants().len()];
    let period = Period { from: (choice >= 128).then_some(Duration::ZERO), to: None };
    let profile = match Query::default().apply_within(&mut profile, period, metric) {
        Ok(selected) => selected,
        Err(_) => SelectedProfile::whole(&profile),
    };
    report_by(&profile, metric);
    let _ = (render::scrape(profile.stored, metric), Diff::new(&profile, &profile, &Edits::default()));
}

pub fn ebpf_records(mut bytes: &[u8]) {
    collect(|spool| ebpf::read(&mut bytes, Hits::attached_late(), spool));
}

/// Parses the input as a symbol, a type, a source file and a file of budgets.
pub fn texts(bytes: &[u8]) {
    let Ok(text) = str::from_utf8(bytes) else { return };
    let _ = (symbol::short_name(text), symbol::home_crates(text), symbolize::spell(text, &mut |_| None));
    let (function, generic_name) = text.split_once('\n').unwrap_or((text, text));
    let _ = Clue::new(function, None, Some(generic_name.into())).map(|clue| symbolize::infer(&[&clue]));
    let _ =
        (Outline::read(text), TestItem::read(text, true), Budgets::parse("alloc-flame.toml".as_ref(), text));
}

/// The bytes are the words of one stream.
pub fn stream_entries(bytes: &[u8]) {
    let symbols = Symbols::default();
    let words: Vec<u64> = bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect();
    let mut collector = Collector::new(Source::Perf, &symbols, None);
    let trace = builtin::read_words(&words, &mut collector).expect("counting cannot fail");
    finish(collector, &trace);
}

pub fn probe_notes(bytes: &[u8]) {
    assert!(crate::support::elf::parse_probe_notes(bytes).len() <= bytes.len() / 44);
}
