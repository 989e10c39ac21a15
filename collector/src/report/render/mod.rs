//! Profiles as files that people and other tools read. Each format returns its bytes.

pub mod change;
mod files;
mod folded;
pub mod html;
pub mod json;
pub mod pprof;
pub mod svg;
mod text;

use anyhow::{Result, bail};

pub use files::{replace_per_test, write_per_test};
pub use text::summary;

use crate::profile::{Metric, Profile, Test};
use crate::report::select::{self, Detail, View};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// A flamegraph
    Svg,
    /// A self-contained report
    Html,
    /// One line per stack, for speedscope and other flamegraph tools
    Folded,
    /// Each test's totals
    Json,
    /// Ranked tests, each with its top lines
    Text,
    /// Gzipped protobuf for `go tool pprof`, Pyroscope and Parca
    Pprof,
}

impl Format {
    pub fn extension(self) -> &'static str {
        match self {
            Self::Svg => "svg",
            Self::Html => "html",
            Self::Folded => "folded",
            Self::Json => "json",
            Self::Text => "txt",
            Self::Pprof => "pb.gz",
        }
    }

    pub fn from_extension(extension: &str) -> Option<Self> {
        Some(match extension.to_ascii_lowercase().as_str() {
            "svg" => Self::Svg,
            "html" | "htm" => Self::Html,
            "folded" | "collapsed" => Self::Folded,
            "json" => Self::Json,
            "txt" | "text" => Self::Text,
            "pprof" | "pb" | "gz" => Self::Pprof,
            _ => return None,
        })
    }
}

/// A test with the label that reports give it.
#[derive(Clone)]
pub struct Labelled<'a> {
    pub label: String,
    pub test: &'a Test,
}

/// What to render: some of a profile's tests, by one metric.
pub struct Request<'a> {
    pub view: View<'a>,
    pub tests: Vec<Labelled<'a>>,
    pub metric: Metric,
}

impl<'a> Request<'a> {
    /// All of the profile's tests.
    pub fn new(profile: &'a Profile, metric: Metric, detail: Detail) -> Self {
        let labels = select::labels(profile.tests.iter().map(|test| &test.key));
        let tests =
            labels.into_iter().zip(&profile.tests).map(|(label, test)| Labelled { label, test }).collect();
        Self { view: View::new(profile, detail), tests, metric }
    }

    /// Refuses a metric that the recording holds for none of the tests, as it would read as zero.
    pub fn check_metric(&self) -> Result<()> {
        let mut seen = self.tests.iter().map(|entry| entry.test.coverage).filter(|coverage| coverage.calls);
        if seen.clone().any(|coverage| self.metric.is_known(coverage)) {
            return Ok(());
        }
        let metric = self.metric.name();
        match seen.next() {
            None => Ok(()),
            Some(coverage) if !coverage.sizes && self.metric != Metric::Frees => bail!(
                "`{metric}` is unknown: the recorded events carry no sizes. Use `--metric calls`, or record probe-alloc's probes and keep their arguments (`trace` in `perf script -F`)"
            ),
            Some(_) => bail!(
                "`{metric}` is unknown: no free was recorded. Use `--metric calls`, or record the dealloc probes too"
            ),
        }
    }
}

pub fn render(request: &Request, format: Format) -> Result<Vec<u8>> {
    match format {
        Format::Svg => svg::flamegraph(request),
        Format::Html => html::report(request),
        Format::Folded => Ok(folded::text(request).into_bytes()),
        Format::Json => json::report(request),
        Format::Text => Ok(text::report(request).into_bytes()),
        Format::Pprof => pprof::export(request),
    }
}
