//! What a reader must be told beside the figures.

use std::collections::BTreeMap;
use std::fmt;

use super::{SelectedProfile, SelectedTest, estimates};
use crate::profile::{Metric, NoteKind, Profile, Quality, Status, Test, Window};
use crate::support::text::{counted, grouped, size, time};

/// A limit on what the figures of a test or a whole recording mean. It displays as a short phrase.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Caveat {
    /// The test was ignored, or did not pass.
    Status(Status),
    HeapErrors,
    /// The test passed in one run and failed in another.
    Flaky,
    /// Some of a recording's tests are flaky. It holds the label of the first, and how many there are.
    FlakyTests(String, u64),
    /// The library scope was asked for, and the recording cannot tell the library's calls apart.
    NoScope,
    Unseen,
    LostEvents(u64),
    Incomplete,
    MayBeIncomplete,
    /// The kernel counted this many bytes for the test's process that the recording does not explain.
    Unexplained(u64),
    CutStacks(u64),
    DuplicateEvents(u64),
    /// The runs differ. It holds the first of the main metrics that does, with its lowest and highest value.
    Unstable(Option<(Metric, (u64, u64))>),
    Sampled {
        interval_bytes: u64,
    },
    MeasurementsOnly,
    /// A query has left out some calls. It holds the phrase for those that remain.
    SomeCalls(String),
    Period(Window),
    Partitions {
        held: usize,
        of: u32,
    },
}

impl fmt::Display for Caveat {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Status(status) => f.write_str(status.name()),
            Self::HeapErrors => f.write_str("heap errors"),
            Self::Flaky => f.write_str("flaky"),
            Self::FlakyTests(ref label, 1) => write!(f, "`{label}` is flaky"),
            Self::FlakyTests(ref label, count) => {
                write!(f, "`{label}` and {} more are flaky", grouped(count - 1))
            }
            Self::NoScope => f.write_str("the library scope is unknown"),
            Self::Unseen => f.write_str("allocations could not be seen"),
            Self::LostEvents(count) => write!(f, "incomplete: {} lost", counted(count, "event")),
            Self::Incomplete => f.write_str("incomplete"),
            Self::MayBeIncomplete => f.write_str("may be incomplete: this recording cannot show lost events"),
            Self::Unexplained(bytes) => write!(f, "{} unexplained", size(bytes)),
            Self::CutStacks(count) => write!(f, "{} with a cut stack", counted(count, "event")),
            Self::DuplicateEvents(count) => write!(f, "{} dropped", counted(count, "duplicate event")),
            Self::Unstable(None) => f.write_str("unstable"),
            Self::Unstable(Some((metric, (low, high)))) => {
                write!(f, "unstable: {} {} to {}", metric.name(), grouped(low), grouped(high))
            }
            Self::Sampled { interval_bytes } => {
                write!(f, "sampled once in {}: every figure is an estimate", counted(interval_bytes, "byte"))
            }
            Self::MeasurementsOnly => f.write_str("covers measurements only"),
            Self::SomeCalls(ref calls) => write!(f, "covers only {calls}"),
            Self::Period(Window { from, to }) => {
                write!(f, "covers only the time from {} to {}", time(from), time(to))
            }
            Self::Partitions { held, of } => write!(f, "holds {held} of the suite's {of} partitions"),
        }
    }
}

impl Caveat {
    pub fn phrases(caveats: &[Self]) -> Vec<String> {
        caveats.iter().map(Self::to_string).collect()
    }

    fn of_quality(quality: Quality) -> impl Iterator<Item = Self> {
        let loss = match (quality.complete, quality.lost_events) {
            (_, Some(lost @ 1..)) => Some(Self::LostEvents(lost)),
            (Some(false), _) => Some(Self::Incomplete),
            (None, _) => Some(Self::MayBeIncomplete),
            (Some(true), _) => None,
        };
        let cut = (quality.cut_stacks > 0).then_some(Self::CutStacks(quality.cut_stacks));
        let twice = (quality.duplicate_events > 0).then_some(Self::DuplicateEvents(quality.duplicate_events));
        [loss, cut, twice].into_iter().flatten()
    }
}

impl SelectedProfile<'_> {
    /// The caveats of the whole recording. There are none if it is exact and all of it is selected.
    pub fn caveats(&self) -> Vec<Caveat> {
        let recording = &self.stored.recording;
        let mut flaky = self.tests.iter().filter(|test| test.flaky && test.parent.is_none());
        let flaky =
            flaky.next().map(|first| Caveat::FlakyTests(first.label.to_string(), flaky.count() as u64 + 1));
        let partition =
            recording.partition.as_ref().map(|it| Caveat::Partitions { held: it.parts.len(), of: it.of });
        Caveat::of_quality(recording.quality)
            .chain(flaky)
            .chain(self.caveats_of_every_test())
            .chain(partition)
            .collect()
    }

    /// Those of [`Self::caveats`] that are also true of each test. A loss may have hit only some.
    pub fn caveats_of_every_test(&self) -> Vec<Caveat> {
        let recording = &self.stored.recording;
        let limits = [
            recording.sample_bytes.map(|interval_bytes| Caveat::Sampled { interval_bytes }),
            (recording.covers_measurements_only() == Some(true)).then_some(Caveat::MeasurementsOnly),
            self.calls.clone().map(Caveat::SomeCalls),
            self.period.map(Caveat::Period),
        ];
        limits.into_iter().flatten().collect()
    }

    /// The caveats as phrases, followed by the warnings.
    pub fn notes(&self) -> Vec<String> {
        self.caveats().iter().map(Caveat::to_string).chain(self.warnings.iter().cloned()).collect()
    }
}

impl SelectedTest<'_> {
    /// The caveats of this test. There are none if it passed and its figures are exact.
    pub fn caveats(&self) -> Vec<Caveat> {
        if self.status == Some(Status::Ignored) {
            return vec![Caveat::Status(Status::Ignored)];
        }
        let mut caveats =
            Vec::from_iter(self.status.filter(|status| status.is_failure()).map(Caveat::Status));
        caveats.extend(self.flaky.then_some(Caveat::Flaky));
        caveats.extend((!self.errors.is_empty()).then_some(Caveat::HeapErrors));
        if !self.coverage.calls {
            caveats.push(if self.lacks_scope() { Caveat::NoScope } else { Caveat::Unseen });
            return caveats;
        }
        caveats.extend(Caveat::of_quality(self.quality));
        caveats.extend(self.unexplained.filter(|it| it.bytes > 0).map(|it| Caveat::Unexplained(it.bytes)));
        if let Some(runs) = self.runs.as_ref().filter(|runs| runs.vary()) {
            let varying = [Metric::Calls, Metric::Bytes, Metric::Peak, Metric::Leaked]
                .into_iter()
                .find_map(|metric| Some((metric, runs.range(metric).filter(|(low, high)| low != high)?)));
            caveats.push(Caveat::Unstable(varying));
        }
        caveats
    }
}

/// The caveats of a stored profile, as phrases.
pub fn profile_caveats(profile: &Profile) -> Vec<String> {
    Caveat::phrases(&SelectedProfile::whole(profile).caveats())
}

/// Says why the metric's figures are estimates, if those of some test are.
pub fn estimate<'a>(mut tests: impl Iterator<Item = &'a Test>, metric: Metric) -> Option<String> {
    let test = tests.find(|test| test.is_estimated(metric))?;
    let cause = if metric.is_timed() {
        "small blocks are sampled"
    } else if metric == Metric::Growth && test.history.as_ref().is_some_and(|history| !history.is_attached) {
        "what the allocator keeps is shared out among the sites that freed blocks"
    } else if test.sites.iter().any(|site| site.is_sparse() && metric.is_estimated(site)) {
        "mappings with MAP_NORESERVE count by the pages that were found to be touched"
    } else if !metric.needs_inspection() {
        "blocks from before the attach are matched to sites by their size"
    } else {
        "zeros in a zeroed block count as never written"
    };
    estimates::explanation(test, metric)
        .or_else(|| Some(format!("{} is in part an estimate: {cause}", metric.name())))
}

/// One sentence for each reason why `--inspect` lacks figures, naming the entries that it affects.
pub fn inspection_caveats(profile: &Profile) -> Vec<String> {
    let mut hit: BTreeMap<&str, (&str, u64)> = BTreeMap::new();
    for test in &profile.tests {
        for note in test.notes.iter().filter(|note| note.kind == NoteKind::NotInspected) {
            hit.entry(&note.text).or_insert((&test.key.name, 0)).1 += 1;
        }
    }
    let sentence = |(note, (first, count))| match count {
        1 => format!("`{first}`: {note}"),
        _ => format!("`{first}` and {} more: {note}", grouped(count - 1)),
    };
    hit.into_iter().map(sentence).collect()
}
