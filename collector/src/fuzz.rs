//! Entry points for the targets in `fuzz/`. Each takes its input through to the reports, since
//! what a parser lets in has to be safe for every later stage.

use anyhow::Result;

use crate::collect::event::Trace;
use crate::collect::source::{bpftrace, builtin, perf_data, perf_script};
use crate::collect::symbolize::Symbols;
use crate::collect::{Collector, Spool};
use crate::profile::{self, Metric, Profile, Source};
use crate::report::diff::{Diff, Edits};
use crate::report::render::{self, Format, Request};
use crate::report::select::Detail;

fn report(profile: &Profile) {
    for format in [Format::Svg, Format::Html, Format::Folded, Format::Json, Format::Text, Format::Pprof] {
        let _ = render::render(&Request::new(profile, Metric::Bytes, Detail::Trimmed), format);
    }
    Diff::new(profile, profile, &Edits::default());
}

fn finish(collector: Collector, trace: &Trace) {
    let profile = collector.finish(trace, Source::Perf).into_profile();
    let stored = profile::to_bytes(&profile).expect("a profile can be written");
    report(&profile::from_bytes(&stored).expect("what was written can be read"));
}

fn collect(read: impl FnOnce(&mut Spool) -> Result<Trace>) {
    let (mut spool, symbols) = (Spool::new().expect("there is a temporary folder"), Symbols::default());
    if let Ok(trace) = read(&mut spool) {
        let mut collector = Collector::new(&symbols, None);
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

/// The bytes are the words of one stream.
pub fn stream_entries(bytes: &[u8]) {
    let symbols = Symbols::default();
    let words: Vec<u64> = bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect();
    let mut collector = Collector::new(&symbols, None);
    let trace = builtin::read_words(&words, &mut collector).expect("counting cannot fail");
    finish(collector, &trace);
}

pub fn probe_notes(bytes: &[u8]) {
    assert!(crate::support::elf::parse_probe_notes(bytes).len() <= bytes.len() / 44);
}
