//! One test's entry in a profile.

use std::os::unix::process::ExitStatusExt;

use serde::{Deserialize, Serialize};

use super::{
    Coverage, HeapError, History, Metric, Moment, Note, NoteKind, Quality, Runs, Site, Sites, Snapshot,
    Totals, Unexplained,
};
use crate::support::io::child::Ended;

/// Identifies an entry within a profile. A part that the recording cannot know is `None`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TestKey {
    pub package: Option<String>,
    /// The cargo target's kind: `lib`, `bin`, `test`, `bench` or `example`.
    pub kind: Option<String>,
    /// The name of the cargo target, without the hash that cargo adds to its file.
    pub binary: Option<String>,
    /// The test's name as libtest prints it, or the program's.
    pub name: String,
}

impl TestKey {
    /// The key without its name, which all tests of one binary share.
    pub fn of_binary(&self) -> Self {
        Self { name: String::new(), ..self.clone() }
    }
}

/// What an entry of a profile stands for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// One test, with the threads that it started.
    #[default]
    Test,
    /// A process that is not a test binary.
    Program,
    /// A forked copy of a process, which has not run `exec`.
    Fork,
    /// A thread whose stacks cannot be read, so that it may or may not be a test.
    Thread,
    /// All the threads of a test binary that nothing ties to a test.
    Unattributed,
    /// The one-time work of all tests together. Reports make this entry, and no profile stores it.
    OneTimeWork,
}

impl Role {
    pub fn is_process(self) -> bool {
        matches!(self, Self::Program | Self::Fork)
    }

    /// Whether the entry holds calls of a test binary whose test is not known.
    pub fn lacks_owner(self) -> bool {
        matches!(self, Self::Thread | Self::Unattributed)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Passed,
    Failed,
    Crashed,
    TimedOut,
    Ignored,
}

impl Status {
    pub fn of(ended: &Ended) -> Self {
        match ended.exit.signal() {
            _ if ended.timed_out => Self::TimedOut,
            Some(_) => Self::Crashed,
            None if ended.exit.success() => Self::Passed,
            None => Self::Failed,
        }
    }

    pub fn is_failure(self) -> bool {
        matches!(self, Self::Failed | Self::Crashed | Self::TimedOut)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Passed => "passed",
            Self::Failed => "failed",
            Self::Crashed => "crashed",
            Self::TimedOut => "timed out",
            Self::Ignored => "ignored",
        }
    }
}

/// Where allocations were intercepted. The hooks see slightly different calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Hook {
    /// `LockedAllocator`: Rust's global allocator.
    Allocator,
    /// The preloaded shim: `malloc` and its relatives.
    Malloc,
}

impl Hook {
    pub fn name(self) -> &'static str {
        match self {
            Self::Allocator => "LockedAllocator",
            Self::Malloc => "malloc",
        }
    }
}

/// Live bytes over a test's life. The clock is the test's own count of allocator operations, so
/// that two runs and two sources draw the same line.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Timeline {
    /// Operations per point.
    pub step: u64,
    /// The highest live total within each step.
    pub live_bytes: Vec<u64>,
    /// The operation, counted from 1, at which the peak was first reached.
    pub peak_at: u64,
    pub operations: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Test {
    #[serde(flatten)]
    pub key: TestKey,
    #[serde(default, skip_serializing_if = "super::is_default")]
    pub role: Role,
    pub status: Option<Status>,
    pub hook: Option<Hook>,
    pub coverage: Coverage,
    pub quality: Quality,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<Note>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub runs: Option<Runs>,
    /// The test passed in one run and failed in another.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub flaky: bool,
    /// The positions in `runs` of those in which the test failed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failed_runs: Vec<usize>,
    /// The test may have changed a file, so its later runs may have found what its first one left.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub changes_files: bool,
    /// How many processes besides the first are summed in this entry, as when a test runs a binary several times.
    #[serde(default, skip_serializing_if = "super::is_default")]
    pub further_processes: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeline: Option<Timeline>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub history: Option<History>,
    /// `None` if the entry's process was not held against the kernel's figures.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unexplained: Option<Unexplained>,
    /// Whether [`Site::library`] is known for every site.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub knows_library: bool,
    /// A checksum of the test function's body, by which a diff recognizes a renamed test.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub body: Option<u32>,
    /// If the entry is a binary of the workspace that a test spawned, this is that test's name. The entry's
    /// key then has the test's package and target.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<String>,
    pub sites: Sites,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub snapshots: Vec<Snapshot>,
    /// `--guard` checked the test, so an empty list of errors means that it found none.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_guarded: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub errors: Vec<HeapError>,
}

impl Test {
    /// Stands between a test's name and that of a binary that it spawned.
    pub const SPAWNS: &str = " > ";

    pub fn has_note(&self, kind: NoteKind) -> bool {
        self.notes.iter().any(|note| note.kind == kind)
    }

    /// The name of the binary, if this entry is one that a test spawned.
    pub fn program(&self) -> Option<&str> {
        self.key.name.strip_prefix(self.parent.as_ref()?)?.strip_prefix(Self::SPAWNS)
    }

    /// The key of the test that this entry is, or that spawned it.
    pub fn owner(&self) -> TestKey {
        TestKey { name: self.parent.as_ref().unwrap_or(&self.key.name).clone(), ..self.key.clone() }
    }

    /// The test's total, or `None` where the source could not know it. Growth is net, and at least 0.
    pub fn value(&self, metric: Metric) -> Option<u64> {
        match metric {
            Metric::Growth => self.rate().map(|rate| rate.max(0) as u64),
            _ => self.width(metric),
        }
    }

    /// The sum over its sites, as a graph draws it. For growth, that leaves out those that shrink.
    pub fn width(&self, metric: Metric) -> Option<u64> {
        let sum = || self.sites.iter().map(|site| metric.of(site)).fold(0, u64::saturating_add);
        metric.is_known(self.coverage).then(sum)
    }

    pub fn maps_memory(&self) -> bool {
        self.sites.iter().any(|site| site.mapped.is_some() && site.bytes > 0)
    }

    /// The part of the peak that the program has mapped for itself, or `None` if mappings were not recorded.
    pub fn mapped_bytes(&self) -> Option<u64> {
        let peaks = self.sites.iter().filter(|site| site.mapped.is_some()).map(|site| site.peak);
        (self.coverage.mappings && Metric::Peak.is_known(self.coverage))
            .then(|| peaks.fold(0, u64::saturating_add))
    }

    pub fn is_estimated(&self, metric: Metric) -> bool {
        let is_sampled = self.coverage.sample_bytes.is_some();
        metric.is_known(self.coverage)
            && (is_sampled || self.sites.iter().any(|site| metric.is_estimated(site)))
    }

    /// Everything in the entry that has a stack: its sites, and the places of its holders and errors.
    pub fn places_mut(&mut self) -> impl Iterator<Item = &mut Site> {
        let of_holders = self.snapshots.iter_mut().flat_map(|snapshot| &mut snapshot.places);
        self.sites.iter_mut().chain(of_holders).chain(self.errors.iter_mut().flat_map(HeapError::places_mut))
    }

    /// Adds the holders that another process had at its end. Scans at other moments cannot be added up, so
    /// they are dropped.
    pub fn add_end_holders(&mut self, others: Vec<Snapshot>) {
        self.snapshots.retain(|snapshot| snapshot.at == Moment::End);
        match (&mut self.snapshots[..], others.into_iter().find(|snapshot| snapshot.at == Moment::End)) {
            ([own], Some(other)) => own.absorb(other),
            _ => self.snapshots.clear(),
        }
    }

    /// Removes all of the entry's figures, and replaces its notes with the reasons for that.
    pub fn make_unknown(&mut self, causes: impl IntoIterator<Item = Note>) {
        (self.coverage, self.timeline, self.sites) = (Coverage::default(), None, Sites::default());
        self.quality = Quality { complete: Some(false), ..Quality::default() };
        self.unexplained = None;
        (self.notes, self.snapshots, self.history) = (Vec::from_iter(causes), Vec::new(), None);
    }

    pub fn totals(&self) -> Totals {
        Totals::new(|metric| self.value(metric))
    }
}
