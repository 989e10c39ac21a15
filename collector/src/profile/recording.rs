//! How a profile came to be.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::Quality;

/// Where the events came from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    #[default]
    Builtin,
    /// `perf.data` or `perf script` text.
    Perf,
    Ebpf,
    Bpftrace,
}

impl Source {
    pub fn name(self) -> &'static str {
        match self {
            Self::Builtin => "builtin",
            Self::Perf => "perf",
            Self::Ebpf => "ebpf",
            Self::Bpftrace => "bpftrace",
        }
    }
}

/// How `alloc-flame test` built the tests.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Build {
    /// The first line of `rustc --version`.
    pub toolchain: String,
    pub target: String,
    /// The cargo profile.
    pub profile: String,
    /// The feature flags as given to cargo, sorted.
    pub features: Vec<String>,
}

/// The parts of a split suite that a profile holds, numbered from 1.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Partition {
    pub parts: BTreeSet<u32>,
    pub of: u32,
    /// `merge` was to join the whole suite, so the other parts are missing and not merely elsewhere.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_merged: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Recording {
    pub source: Source,
    pub build: Option<Build>,
    /// No filter or target selection left a test out. A partition may still have.
    pub unfiltered: bool,
    pub partition: Option<Partition>,
    /// The probes or events that were seen.
    pub probes: BTreeSet<String>,
    /// Over the whole recording, losses that belong to no test included.
    pub quality: Quality,
    pub warnings: BTreeSet<String>,
    /// Under `--sample`, the mean number of bytes between two samples.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sample_bytes: Option<u64>,
}

impl Recording {
    /// Its quality, where a partition that is missing from a merge makes it incomplete.
    pub fn overall_quality(&self) -> Quality {
        let lacks_parts = self.partition.as_ref().is_some_and(|partition| partition.is_merged);
        Quality { complete: if lacks_parts { Some(false) } else { self.quality.complete }, ..self.quality }
    }

    /// Whether the profile holds every test of its suite.
    pub fn is_whole_suite(&self) -> bool {
        self.unfiltered && self.partition.is_none()
    }

    /// Whether only the probes that fire inside a measurement were seen. `None` if no probe was.
    pub fn covers_measurements_only(&self) -> Option<bool> {
        (!self.probes.is_empty()).then(|| self.probes.iter().all(|probe| probe.ends_with("_locked")))
    }
}
